package main

import (
	"go/ast"
	"go/token"
	"go/types"
)

const (
	hiddenSideEffect   = "the header hides a side effect: give the statement a line of its own"
	parallelAssignment = "parallel assignment: give each its own line"
	crowdedLine        = "several statements share a line"
)

// problemOf returns the rule that a node breaks, or "".
func problemOf(node ast.Node, files *token.FileSet) string {
	switch node := node.(type) {
	case *ast.IfStmt:
		return problemOfHeader(node.Init)
	case *ast.SwitchStmt:
		return problemOfHeader(node.Init)
	case *ast.AssignStmt:
		if len(node.Rhs) > 1 && !isSwap(node) {
			return parallelAssignment
		}
	case *ast.BlockStmt:
		for i := 1; i < len(node.List); i++ {
			if files.Position(node.List[i-1].End()).Line == files.Position(node.List[i].Pos()).Line {
				return crowdedLine
			}
		}
	}
	return ""
}

// problemOfHeader allows the header of an if or a switch only to declare variables.
func problemOfHeader(init ast.Stmt) string {
	assignment, isAssignment := init.(*ast.AssignStmt)
	if init == nil || isAssignment && assignment.Tok == token.DEFINE {
		return ""
	}
	return hiddenSideEffect
}

// isSwap reports whether an assignment has the form "a, b = b, a".
func isSwap(assignment *ast.AssignStmt) bool {
	left := assignment.Lhs
	right := assignment.Rhs
	return len(right) == 2 &&
		types.ExprString(left[0]) == types.ExprString(right[1]) &&
		types.ExprString(left[1]) == types.ExprString(right[0])
}

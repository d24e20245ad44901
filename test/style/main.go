// Style checks that the product's Go code keeps to one thought a line. It covers
// the rules for which golangci-lint has no linter, and "make lint" runs it:
//
//	go run ./test/style cmd pkg dataplane loader
//
// It leaves out tests and generated files.
package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

func main() {
	var findings []string
	for _, root := range os.Args[1:] {
		found, err := checkTree(root)
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(2)
		}
		findings = append(findings, found...)
	}
	for _, finding := range findings {
		fmt.Println(finding)
	}
	if len(findings) > 0 {
		os.Exit(1)
	}
}

// checkTree returns a line for each finding in the Go files under root.
func checkTree(root string) ([]string, error) {
	var findings []string
	err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".go" || strings.HasSuffix(path, "_test.go") {
			return err
		}
		source, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		found, err := checkFile(path, string(source))
		findings = append(findings, found...)
		return err
	})
	return findings, err
}

func checkFile(path, source string) ([]string, error) {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, path, source, parser.ParseComments)
	if err != nil || ast.IsGenerated(file) {
		return nil, err
	}
	var findings []string
	for node := range ast.Preorder(file) {
		if problem := problemOf(node, files); problem != "" {
			findings = append(findings, fmt.Sprintf("%s: %s", files.Position(node.Pos()), problem))
		}
	}
	return findings, nil
}

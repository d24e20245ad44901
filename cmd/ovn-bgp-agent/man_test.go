package main

import (
	"strings"
	"testing"
)

func TestManPageCoversEveryCommand(t *testing.T) {
	var page strings.Builder
	root := newRootCommand()
	root.SetOut(&page)
	root.SetArgs([]string{"man"})
	if err := root.Execute(); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		".SS status", ".SS explain IP", ".SS plan", ".SS check", ".SS drain", ".SS undrain", ".SS cleanup", ".SS completion",
		`\-\-config\-file`, `\-\-for\-rollback`,
	} {
		if !strings.Contains(page.String(), want) {
			t.Errorf("the page lacks %q", want)
		}
	}
	if strings.Contains(page.String(), ".SS helper") {
		t.Error("the page has a hidden command")
	}
}

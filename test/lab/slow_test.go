//go:build lab

package lab_test

import (
	"testing"
	"time"

	"ovn-bgp-agent/test/lab"
)

func TestSlowDatabaseAnswersLate(t *testing.T) {
	l := lab.New(t)
	db := l.Database(lab.DatabaseSpec{Schema: lab.SchemaNB})
	slow := db.Slow(0)
	l.Local().Run("ovn-nbctl", "--db="+slow.Remote(), "ls-add", "first")

	slow.SetDelay(2 * time.Second)
	if out, err := l.Local().Try("ovn-nbctl", "--timeout=1", "--db="+slow.Remote(), "ls-list"); err == nil {
		t.Errorf("the reply came before its delay: %s", out)
	}

	slow.SetDelay(10 * time.Millisecond)
	if got := l.Local().Run("ovn-nbctl", "--db="+slow.Remote(), "get", "Logical_Switch", "first", "name"); got != "first" {
		t.Errorf("name = %q, want first", got)
	}
}

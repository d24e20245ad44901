package report

import (
	"fmt"
	"io"
	"time"
)

// Progress prints a line as each step begins. It prints plain lines, which work
// in a terminal, in a log, and when they are relayed from the guest.
type Progress struct {
	w           io.Writer
	start       time.Time
	done, total int
}

// NewProgress starts the clock for a run of so many steps.
func NewProgress(w io.Writer, steps int) *Progress {
	return &Progress{w: w, start: time.Now(), total: steps}
}

// Step announces the next step.
func (p *Progress) Step(format string, args ...any) {
	p.done++
	elapsed := int(time.Since(p.start).Seconds())
	fmt.Fprintf(p.w, "%2d:%02d  [%d/%d] %s\n", elapsed/60, elapsed%60, p.done, p.total, fmt.Sprintf(format, args...))
}

package launch

import (
	"fmt"

	"ovn-bgp-agent/test/lab"
)

// A benchmark's program runs twice. The outer run parses the flags and writes a plan.
// The inner run, in the lab, carries out the plan and writes the result.
const (
	planFile   = "plan.json"
	resultFile = "result.json"
)

// Measure starts this program again in the lab with the benchmark's name as its
// argument, hands it the plan, and returns its result. The benchmark's Main must
// begin with [ServeInLab].
func Measure[Result, Plan any](o Options, benchmark string, plan Plan, rig ...lab.Option) (Result, error) {
	var result Result
	agent, err := FindAgent(o.Agent)
	if err != nil {
		return result, err
	}
	leave, err := enterScratch(o.Out)
	if err != nil {
		return result, fmt.Errorf("--out: %w", err)
	}
	defer leave()

	err = WriteJSON(planFile, plan)
	if err != nil {
		return result, err
	}
	err = lab.Exec([]string{benchmark}, append(rig, lab.WithAgentBinary(agent))...)
	if err != nil {
		return result, fmt.Errorf("the run in the lab failed: %w", err)
	}
	err = ReadJSON(resultFile, &result)
	return result, err
}

// ServeInLab does nothing outside the lab. In the lab, it carries out the plan that
// [Measure] has written, and then exits the program.
func ServeInLab[Plan, Result any](carryOut func(lab.T, Plan) Result) {
	if !lab.Inside() {
		return
	}
	lab.Run(func(t lab.T) {
		var plan Plan
		Must(t, ReadJSON(planFile, &plan))
		result := carryOut(t, plan)
		Must(t, WriteJSON(resultFile, result))
	})
}

// Must ends the run in the lab if err is not nil.
func Must(t lab.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

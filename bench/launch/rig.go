package launch

import "ovn-bgp-agent/test/lab"

// A benchmark runs itself again in the lab. The two runs share these files.
const planFile, resultFile = "plan.json", "result.json"

// ServeInLab carries out the plan of [Measure] and exits, if this is the run in the lab.
func ServeInLab[Plan, Result any](carryOut func(lab.T, Plan) Result) {
	if lab.Inside() {
		lab.Run(func(t lab.T) {
			var p Plan
			Must(t, ReadJSON(planFile, &p))
			Must(t, WriteJSON(resultFile, carryOut(t, p)))
		})
	}
}

// Measure runs a subcommand in the lab. It must follow [EnterScratch].
func Measure[Result, Plan any](subcommand string, p Plan, rig ...lab.Option) (r Result, err error) {
	if err := WriteJSON(planFile, p); err != nil {
		return r, err
	}
	if err := lab.Exec([]string{subcommand}, rig...); err != nil {
		return r, err
	}
	err = ReadJSON(resultFile, &r)
	return r, err
}

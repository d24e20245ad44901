package result

import (
	"errors"
	"fmt"
	"slices"
)

// Check refuses a run, as read from a file, that could not be rendered.
func (r Run) Check() error {
	if len(r.Rigs) == 0 {
		return errors.New("it has no rig")
	}
	for _, rig := range r.Rigs {
		if err := errors.Join(checkCells(rig.Packets), checkCells(rig.TCP), checkCells(rig.Latency), checkCells(rig.Hook)); err != nil {
			return err
		}
		for _, cell := range rig.Packets {
			for arm, series := range cell.Series {
				if len(series.CPU) == 0 || slices.Min(series.CPU) <= 0 {
					return fmt.Errorf("%s with %d addresses lacks the CPU time of %s", cell.Traffic(), cell.Addresses, arm)
				}
			}
		}
	}
	return nil
}

func checkCells[K ~string, V any](cells []Cell[K, V]) error {
	for _, cell := range cells {
		if cell.Addresses < 1 {
			return fmt.Errorf("a case has %d addresses", cell.Addresses)
		}
		if len(cell.Series) == 0 {
			return fmt.Errorf("%s with %d addresses has no series", cell.Traffic(), cell.Addresses)
		}
		for key, series := range cell.Series {
			if series == nil {
				return fmt.Errorf("%s with %d addresses has nothing for %s", cell.Traffic(), cell.Addresses, key)
			}
		}
	}
	return nil
}

package lab

import "fmt"

func (l *launcher) runInGuest(kernel Kernel, _ []string) error {
	return fmt.Errorf("no guest for Linux %s", kernel)
}

package conntrack

// IsLiberal reports whether the operator has told conntrack to accept TCP segments outside a connection's window.
func IsLiberal() (bool, error) {
	values, err := readSysctls(beLiberal)
	return values[beLiberal] != 0, err
}

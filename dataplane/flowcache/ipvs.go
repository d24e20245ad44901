package flowcache

import (
	"bufio"
	"errors"
	"io/fs"
	"os"
)

// hasIPVSService reports whether IPVS balances anything. It rewrites packets past conntrack and the firewall's
// rules, and sends no events. The guard learns of the first service because IPVS then registers its hooks.
func hasIPVSService() (bool, error) {
	const headerLines = 3
	file, err := os.Open("/proc/thread-self/net/ip_vs")
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	defer file.Close()

	scanner := bufio.NewScanner(file)
	lines := 0
	for lines <= headerLines && scanner.Scan() {
		lines++
	}
	return lines > headerLines, scanner.Err()
}

package api

import (
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"
)

// Listen opens the status socket, and lets only the agent's user and group connect. It
// replaces a socket that a dead agent has left behind. If an agent still answers there, it
// returns ErrAlreadyRunning.
func Listen(path string) (net.Listener, error) {
	if err := RefuseRunningAgent(path); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	if isSocket(path) {
		if err := os.Remove(path); err != nil {
			return nil, err
		}
	}

	listener, err := net.Listen("unix", path)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, 0o660); err != nil {
		listener.Close()
		return nil, err
	}
	return listener, nil
}

func isSocket(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode().Type() == fs.ModeSocket
}

// RefuseRunningAgent returns ErrAlreadyRunning if something answers on a status socket. This
// finds the agents of earlier versions, which do not call Lock.
func RefuseRunningAgent(socket string) error {
	if conn, err := net.DialTimeout("unix", socket, time.Second); err == nil {
		conn.Close()
		return fmt.Errorf("%w: it answers on %s", ErrAlreadyRunning, socket)
	}
	return nil
}

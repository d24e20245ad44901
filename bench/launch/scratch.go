package launch

import (
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
)

// enterScratch changes to a new directory under parent. The lab mounts the working
// directory at the same path, and the user's own, such as /usr, could hide a part of
// the lab's root file system. leave changes back and removes the new directory.
func enterScratch(parent string) (leave func(), err error) {
	back, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(parent, 0o755); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(parent, ".lab-")
	if err != nil {
		return nil, err
	}
	if dir, err = filepath.Abs(dir); err == nil {
		err = os.Chdir(dir)
	}
	if err != nil {
		return nil, err
	}
	interrupted := make(chan os.Signal, 1)
	signal.Notify(interrupted, syscall.SIGINT, syscall.SIGTERM)
	go func() {
		if sig, ok := <-interrupted; ok {
			os.RemoveAll(dir)
			os.Exit(128 + int(sig.(syscall.Signal))) // The lab ends with us.
		}
	}()
	return func() {
		signal.Stop(interrupted)
		close(interrupted)
		_ = os.Chdir(back) // If that directory is gone, writing the results will fail.
		os.RemoveAll(dir)
	}, nil
}

// ReadJSON reads a plan or a result.
func ReadJSON(path string, v any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, v); err != nil {
		return fmt.Errorf("read %s: %w", path, err)
	}
	return nil
}

// WriteJSON writes a plan or a result.
func WriteJSON(path string, v any) error {
	data, err := json.MarshalIndent(v, "", "  ")
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return os.WriteFile(path, append(data, '\n'), 0o644)
}

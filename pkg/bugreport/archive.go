// Package bugreport collects the state of the kernel, Open vSwitch, FRR and eBPF as text files,
// and packs them into one archive. It changes nothing on the node.
package bugreport

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"io"
	"path"
	"time"
)

// File is one member of the archive.
type File struct {
	Name string
	Text string
}

// Write writes a .tar.gz in which the files are in the directory dir.
func Write(w io.Writer, dir string, files []File) error {
	zipped := gzip.NewWriter(w)
	archive := tar.NewWriter(zipped)
	now := time.Now()
	for _, f := range files {
		err := archive.WriteHeader(&tar.Header{
			Name:    path.Join(dir, f.Name),
			Mode:    0o600,
			Size:    int64(len(f.Text)),
			ModTime: now,
		})
		if err != nil {
			return err
		}
		_, err = io.WriteString(archive, f.Text)
		if err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), zipped.Close())
}

// Package bugreport gathers what the node's own tools and the kernel say into one archive.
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
	Name, Text string
}

// Write makes a .tar.gz that has the files in one directory.
func Write(w io.Writer, dir string, files []File) error {
	zipped := gzip.NewWriter(w)
	archive, now := tar.NewWriter(zipped), time.Now()
	for _, f := range files {
		if err := archive.WriteHeader(&tar.Header{Name: path.Join(dir, f.Name), Mode: 0o600, Size: int64(len(f.Text)), ModTime: now}); err != nil {
			return err
		}
		if _, err := io.WriteString(archive, f.Text); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), zipped.Close())
}

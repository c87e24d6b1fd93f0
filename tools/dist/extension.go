package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

const layoutName = "lastcall-talos-oci"

func (r release) writeExtensions(out string) error {
	var index v1.ImageIndex = empty.Index
	for _, arch := range r.arches {
		archive, err := r.extensionTar(arch)
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(out, "lastcall-talos-"+arch+".tar"), archive, 0o644); err != nil {
			return err
		}
		image, err := r.image(arch, archive)
		if err != nil {
			return err
		}
		// Talos's imager looks for the platform in the layout's top index.
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add:        image,
			Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: arch}},
		})
	}
	_, err := layout.Write(filepath.Join(out, layoutName), index)
	return err
}

// extensionTar holds exactly manifest.yaml and rootfs/, as Talos demands.
func (r release) extensionTar(arch string) ([]byte, error) {
	manifest, manifestErr := os.ReadFile(filepath.Join(r.source, "extension", "manifest.yaml"))
	service, serviceErr := os.ReadFile(filepath.Join(r.source, "extension", "lastcall.yaml"))
	license, licenseErr := os.ReadFile(filepath.Join(r.source, "LICENSE"))
	binary, binaryErr := os.ReadFile(r.binary(arch))
	if err := errors.Join(manifestErr, serviceErr, licenseErr, binaryErr); err != nil {
		return nil, err
	}
	files := []struct {
		path string
		mode int64
		data []byte
	}{
		{"manifest.yaml", 0o644, bytes.ReplaceAll(manifest, []byte("@VERSION@"), []byte(r.version))},
		{"rootfs/usr/local/etc/containers/lastcall.yaml", 0o644, service},
		{"rootfs/usr/local/lib/containers/lastcall/LICENSE", 0o644, license},
		{"rootfs/usr/local/lib/containers/lastcall/lastcall", 0o755, binary},
	}

	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	written := map[string]bool{}
	for _, file := range files {
		var folder string
		parts := strings.SplitAfter(file.path, "/")
		for _, part := range parts[:len(parts)-1] {
			if folder += part; !written[folder] {
				written[folder] = true
				if err := writer.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: folder, Mode: 0o755, ModTime: r.time}); err != nil {
					return nil, err
				}
			}
		}
		if err := writer.WriteHeader(&tar.Header{Name: file.path, Mode: file.mode, Size: int64(len(file.data)), ModTime: r.time}); err != nil {
			return nil, err
		}
		if _, err := writer.Write(file.data); err != nil {
			return nil, err
		}
	}
	err := writer.Close()
	return archive.Bytes(), err
}

func (r release) image(arch string, archive []byte) (v1.Image, error) {
	layer, err := tarball.LayerFromOpener(
		func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive)), nil },
		tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: arch, Created: v1.Time{Time: r.time}, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Labels: map[string]string{
			"org.opencontainers.image.title":    "lastcall",
			"org.opencontainers.image.version":  r.version,
			"org.opencontainers.image.licenses": "Apache-2.0",
		}},
	})
	if err != nil {
		return nil, err
	}
	image = mutate.ConfigMediaType(mutate.MediaType(image, types.OCIManifestSchema1), types.OCIConfigJSON)
	return mutate.AppendLayers(image, layer)
}

// push uploads the layout with the credentials of `docker login` or `podman login`,
// and returns the image's name with its digest.
func push(layoutPath, image string) (string, error) {
	tag, err := name.NewTag(image, name.StrictValidation)
	if err != nil {
		return "", fmt.Errorf("IMAGE must be REGISTRY/NAME:TAG: %w", err)
	}
	index, err := layout.ImageIndexFromPath(layoutPath)
	if err != nil {
		return "", fmt.Errorf("%w; run `make dist` first", err)
	}
	if err := remote.WriteIndex(tag, index, remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return "", fmt.Errorf("pushing %s: %w", tag, err)
	}
	digest, err := index.Digest()
	return tag.String() + "@" + digest.String(), err
}

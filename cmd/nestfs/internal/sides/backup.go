package sides

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/transfer"
	"github.com/nestfs/nestfs/provisioner/lookup"
)

// backupMark begins a backup's comment. The rest is the claim's lookup.Spec, as JSON.
// A release that cannot read a later form must find another mark, and so take the backup for a plain archive.
const backupMark = "nestfs backup 1 "

// toBackup returns a sink for an archive that describes a claim.
func (c *Copy) toBackup(ctx context.Context, claim Side) (transfer.Sink, error) {
	api, err := c.Claims.clusterOf(claim)
	if err != nil {
		return nil, err
	}
	spec, err := lookup.SpecOf(ctx, api.Client, api.Namespace, claim.claim)
	if err != nil {
		return nil, err
	}
	text, _ := json.Marshal(spec) // it always encodes
	return c.Job.ToTar(c.Out, backupMark+string(text))
}

// MakeClaim makes the claim that the archive In is to be restored into, unless it exists or the side is a path in it.
// What is set in asked overrides the archive. File is the archive again, or nil if it can be read only once.
// The result is the claim that was made, as namespace/name, or "".
func (c *Copy) MakeClaim(ctx context.Context, to Side, asked lookup.Spec, file io.Reader) (made string, _ error) {
	if !to.IsClaim() || to.cleaned().path != "" {
		return "", nil
	}
	api, err := c.Claims.clusterOf(to)
	if err != nil {
		return "", err
	}
	if _, err := lookup.SpecOf(ctx, api.Client, api.Namespace, to.claim); !errors.Is(err, lookup.ErrNoClaim) {
		return "", err
	}
	key := api.Namespace + "/" + to.claim
	spec, err := c.specFor(ctx, asked, file)
	if err != nil {
		return "", fmt.Errorf("there is no claim %s, and it cannot be made: %w", key, err)
	}
	wanted := spec.Class
	if asked.Class == "" {
		if spec.Class, err = lookup.ChooseClass(ctx, api.Client, wanted); err != nil {
			return "", fmt.Errorf("choose a class for the new claim %s: %w; name one with --class", key, err)
		}
	}
	if err := lookup.Create(ctx, api.Client, api.Namespace, to.claim, spec); err != nil {
		return "", fmt.Errorf("make the claim %s: %w", key, err)
	}
	c.Claims.Say(fmt.Sprintf("made the claim %s: %s, %s, %v, of the class %s",
		key, &spec.Size, spec.VolumeMode, spec.AccessModes, spec.Class))
	if wanted != "" && wanted != spec.Class {
		c.Job.Warn(fmt.Sprintf("the backup is of the class %q, which nestfs does not have here", wanted))
	}
	return key, nil
}

// specFor takes each part from what was asked, or else from a backup's comment, or else from the files.
func (c *Copy) specFor(ctx context.Context, asked lookup.Spec, file io.Reader) (spec lookup.Spec, _ error) {
	head, whole, err := c.Job.PeekTar(ctx, c.In)
	if err != nil {
		return spec, err
	}
	c.In = whole
	if text, isBackup := strings.CutPrefix(head.Comment, backupMark); isBackup {
		if err := json.Unmarshal([]byte(text), &spec); err != nil {
			return spec, fmt.Errorf("the backup's record of its claim is damaged (%w); make the claim yourself", err)
		}
	}
	spec.Class = cmp.Or(asked.Class, spec.Class)
	if spec.VolumeMode, err = volumeModeFor(cmp.Or(asked.VolumeMode, spec.VolumeMode), head.First); err != nil {
		return spec, err
	}
	isBlock := spec.VolumeMode == corev1.PersistentVolumeBlock
	if len(spec.AccessModes) == 0 {
		spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}
		if isBlock {
			spec.AccessModes[0] = corev1.ReadWriteOnce
		}
	}
	switch {
	case !asked.Size.IsZero():
		spec.Size = asked.Size
	case !spec.Size.IsZero():
	case isBlock:
		spec.Size = *resource.NewQuantity(head.First.Size, resource.BinarySI)
	default:
		spec.Size, err = c.sizeFor(ctx, file)
	}
	return spec, err
}

// volumeModeFor checks a mode against an archive's first member, or finds it if it is "".
func volumeModeFor(mode corev1.PersistentVolumeMode, first *transfer.Entry) (corev1.PersistentVolumeMode, error) {
	isFile := first != nil && first.Mode.IsRegular()
	switch {
	case mode == corev1.PersistentVolumeBlock && !isFile:
		return "", errors.New("a Block claim takes one file, and the archive has a tree; leave out --volume-mode")
	case mode == "" && isFile && path.Ext(first.Path) == ".img" && path.Dir(first.Path) == ".":
		// A backup of a Block claim from before backups had comments looks like any archive of such a file.
		return "", fmt.Errorf("the archive does not say whether %q is a Block claim's image; "+
			"pass --volume-mode Block or --volume-mode Filesystem", first.Path)
	}
	return cmp.Or(mode, corev1.PersistentVolumeFilesystem), nil
}

// sizeFor leaves as much room again as an archive's files take, in whole gibibytes.
func (c *Copy) sizeFor(ctx context.Context, file io.Reader) (resource.Quantity, error) {
	if file == nil {
		return resource.Quantity{}, errors.New("the archive gives no size, and a pipe cannot be measured; " +
			"pass --claim-size")
	}
	const gibibyte = 1 << 30
	room, err := c.Job.CheckTar(ctx, file)
	return *resource.NewQuantity((2*room/gibibyte+1)*gibibyte, resource.BinarySI), err
}

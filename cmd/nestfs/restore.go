package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/sides"
	"github.com/nestfs/nestfs/provisioner/lookup"
)

type restorer struct {
	copier
	overwrite               bool
	size, class, volumeMode string
}

func restoreCommand() *cobra.Command {
	var r restorer
	cmd := r.command(&cobra.Command{
		Use:   "restore [NAMESPACE/]CLAIM FILE",
		Short: "Fill a new or empty claim from a tar file, or from standard input for -",
		Long: `If there is no such claim, it makes one like the claim that was backed up. That has the same class
if the cluster has it and it is nestfs's, and otherwise nestfs's usual one.`,
		Example: `nestfs restore data data.tar.gz
nestfs restore shop/db db.tar --overwrite
tar -c . | nestfs restore data - --claim-size 10Gi`,
	}, func(ctx context.Context, args []string) error { return r.restore(ctx, args[0], args[1]) })
	flags := cmd.Flags()
	flags.BoolVar(&r.overwrite, "overwrite", false,
		"take a claim that exists, even if it is not empty; its other files stay")
	flags.StringVar(&r.size, "claim-size", "",
		"the `size` of a claim that is made (default: the backup's, or else twice what the files take)")
	flags.StringVar(&r.class, "class", "", "the `name` of the storage class of a claim that is made")
	flags.StringVar(&r.volumeMode, "volume-mode", "",
		"the `mode` of a claim that is made: Filesystem or Block (default: the backup's)")
	return cmd
}

func (r *restorer) restore(ctx context.Context, claimName, fileName string) error {
	claim, err := sides.ParseClaim(claimName)
	if err != nil {
		return err
	}
	asked, err := r.askedSpec()
	if err != nil {
		return err
	}
	var again io.Reader
	if fileName != "-" {
		f, err := os.Open(fileName)
		if err != nil {
			return fmt.Errorf("%w; the claim comes first, and then the file", err)
		}
		defer f.Close()
		r.In, again = f, secondReader(f)
	}
	if !r.overwrite {
		err = r.makeClaim(ctx, claim, asked, again)
	} else if again != nil {
		// Damage is found before anything is replaced.
		if _, err := r.Job.CheckTar(ctx, again); err != nil {
			return fmt.Errorf("%s is not whole, so nothing was restored: %w", fileName, err)
		}
	}
	if err != nil {
		return err
	}
	if r.aftermath == "" && r.size+r.class+r.volumeMode != "" {
		warn("--claim-size, --class and --volume-mode are ignored, as no claim is made")
	}
	r.Restoring, r.MustBeEmpty = true, !r.overwrite
	err = r.Run(ctx, sides.Tar, claim)
	// Whoever means to overwrite a claim that is missing has more likely mistyped its name.
	if r.overwrite && errors.Is(err, lookup.ErrNoClaim) {
		return fmt.Errorf("%w; to have it made, leave out --overwrite", err)
	}
	return err
}

func (r *restorer) makeClaim(ctx context.Context, claim sides.Side, asked lookup.Spec, again io.Reader) error {
	made, err := r.MakeClaim(ctx, claim, asked, again)
	if namespace, name, isMade := strings.Cut(made, "/"); isMade {
		r.aftermath = fmt.Sprintf("The claim %s was made, and lacks some or all of the files; "+
			"restore again with --overwrite, or run kubectl delete pvc -n %s %s", made, namespace, name)
	}
	return err
}

func (r *restorer) askedSpec() (spec lookup.Spec, err error) {
	spec.Class = r.class
	if r.size != "" {
		if spec.Size, err = resource.ParseQuantity(r.size); err != nil || spec.Size.Sign() <= 0 {
			return spec, fmt.Errorf("--claim-size is %q; use a size such as 10Gi", r.size)
		}
	}
	switch strings.ToLower(r.volumeMode) {
	case "":
	case "filesystem":
		spec.VolumeMode = corev1.PersistentVolumeFilesystem
	case "block":
		spec.VolumeMode = corev1.PersistentVolumeBlock
	default:
		return spec, fmt.Errorf("--volume-mode is %q; use Filesystem or Block", r.volumeMode)
	}
	return spec, nil
}

// secondReader returns nil for a file that can be read only once, such as a pipe.
func secondReader(f *os.File) io.Reader {
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	return io.NewSectionReader(f, 0, info.Size())
}

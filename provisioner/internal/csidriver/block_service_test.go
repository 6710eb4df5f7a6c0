//go:build linux

package csidriver

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/nestfs/nestfs/provisioner/internal/names"
	"github.com/nestfs/nestfs/test/must"
)

var (
	asBlock = &csi.VolumeCapability{AccessType: &csi.VolumeCapability_Block{Block: &csi.VolumeCapability_BlockVolume{}}}
	asFiles = &csi.VolumeCapability{AccessType: &csi.VolumeCapability_Mount{Mount: &csi.VolumeCapability_MountVolume{}}}
)

// newService returns the service of a node that has nothing mounted.
func newService(t *testing.T) *blockService {
	dir := filepath.Join(t.TempDir(), names.StagingDir)
	if err := os.MkdirAll(dir, 0o750); err != nil {
		t.Fatal(err)
	}
	log := slog.New(slog.DiscardHandler)
	return newBlockService(&blockVolumes{mountDir: dir, suffix: names.ImageSuffix(t.Name()), log: log}, "host")
}

func expect(t *testing.T, err error, code codes.Code, text string) {
	t.Helper()
	if s := status.Convert(err); s.Code() != code || !strings.Contains(s.Message(), text) {
		t.Errorf("got %v, want %v with %q", err, code, text)
	}
}

func unstage(ctx context.Context, s *blockService, id string) error {
	r := &csi.NodeUnstageVolumeRequest{VolumeId: id, StagingTargetPath: "/staging"}
	return must.ErrOf(s.NodeUnstageVolume(ctx, r))
}

func TestAnIDCannotLeadOutOfTheAgentsDirectory(t *testing.T) {
	for _, id := range []string{"", ".", "..", "../x", "a/b", "a\x00", strings.Repeat("x", 129)} {
		expect(t, unstage(t.Context(), newService(t), id), codes.InvalidArgument, "is not a volume's id")
	}
}

func TestAVolumeThatCannotBeStagedIsRefusedWithTheCause(t *testing.T) {
	server := map[string]string{names.AttributeServer: "127.0.0.1"}
	export := map[string]string{names.PublishPath: "/x"}
	for want, r := range map[string]*csi.NodeStageVolumeRequest{
		"only volumeMode: Block": {VolumeCapability: asFiles, VolumeContext: server, PublishContext: export},
		"names no server":        {VolumeCapability: asBlock, PublishContext: export},
		"or no export":           {VolumeCapability: asBlock, VolumeContext: server},
		"names no path":          {VolumeCapability: asBlock, VolumeContext: server, PublishContext: export},
	} {
		r.VolumeId = "pv"
		expect(t, must.ErrOf(newService(t).NodeStageVolume(t.Context(), r)), codes.InvalidArgument, want)
	}
}

func TestAVolumeIsNotPublishedUnlessItIsMounted(t *testing.T) {
	r := &csi.NodePublishVolumeRequest{VolumeId: "pv", TargetPath: t.TempDir() + "/disk", VolumeCapability: asBlock}
	expect(t, must.ErrOf(newService(t).NodePublishVolume(t.Context(), r)), codes.NotFound, "is not mounted")
}

func TestUndoingWhatIsAbsentSucceeds(t *testing.T) {
	s := newService(t)
	r := &csi.NodeUnpublishVolumeRequest{VolumeId: "pv", TargetPath: t.TempDir() + "/disk"}
	expect(t, must.ErrOf(s.NodeUnpublishVolume(t.Context(), r)), codes.OK, "")
	expect(t, unstage(t.Context(), s, "pv"), codes.OK, "")
}

func TestUnstagingRemovesTheDirectoryThatARestartLeft(t *testing.T) {
	s := newService(t)
	if err := os.Mkdir(s.volumes.dir("pv"), 0o750); err != nil {
		t.Fatal(err)
	}
	expect(t, unstage(t.Context(), s, "pv"), codes.OK, "")
	if _, err := os.Stat(s.volumes.dir("pv")); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the directory: got %v, want it gone", err)
	}
}

func TestAStuckVolumeHoldsUpNoOther(t *testing.T) {
	s := newService(t)
	unlock, err := s.volumes.busy.Lock(t.Context(), "stuck")
	if err != nil {
		t.Fatal(err)
	}
	defer unlock()
	expect(t, unstage(t.Context(), s, "other"), codes.OK, "")
	over, cancel := context.WithCancel(t.Context())
	cancel()
	expect(t, unstage(over, s, "stuck"), codes.Aborted, "still waiting")
}

func TestKubeletsRefusalEndsTheAgent(t *testing.T) {
	serving, fail := context.WithCancelCause(t.Context())
	r := driver{fail: fail}
	for _, why := range []string{"the first cause", "a second, which must not block"} {
		err := must.ErrOf(r.NotifyRegistrationStatus(t.Context(), &registration.RegistrationStatus{Error: why}))
		expect(t, err, codes.OK, "")
	}
	expect(t, context.Cause(serving), codes.Unknown, "the first cause")
}

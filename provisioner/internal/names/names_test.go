package names

import "testing"

func TestAnImagesNameLeadsBackToItsVolume(t *testing.T) {
	// Attached nodes keep this name across an upgrade.
	if got := ImageSuffix("abc"); got != ".ba7816bf8f01.img" {
		t.Errorf("the suffix is %s", got)
	}
	for file, want := range map[string]string{"pvc-1" + ImageSuffix("node"): "pvc-1", "pvc-1.img": ""} {
		if got, isImage := ImageVolume(file); got != want || isImage != (want != "") {
			t.Errorf("%s: got %q and %t", file, got, isImage)
		}
	}
}

func TestAKeyCountsOnlyForItsOwnHost(t *testing.T) {
	for host, want := range map[string]string{"host": "k/ey", "hos": "", "other": ""} {
		if got := AgentKey(FileNodeID("host", "k/ey"), host); got != want {
			t.Errorf("%s: got %q, want %q", host, got, want)
		}
	}
}

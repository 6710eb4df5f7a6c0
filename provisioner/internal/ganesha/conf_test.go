package ganesha

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

func clean(t testing.TB) string {
	c := Parse("")
	c.repair()
	for i, name := range []string{"pvc-a", "pvc-b"} {
		if _, err := c.add(name, i == 1); err != nil {
			t.Fatal(err)
		}
	}
	return c.text
}

func summary(text string) string {
	var parts []string
	exports := Parse(text).Exports()
	for _, name := range slices.Sorted(maps.Keys(exports)) {
		squash := []string{"unknown", "none", "root"}[exports[name].Squash]
		parts = append(parts, fmt.Sprint(name, ":", exports[name].id, ":", squash))
	}
	return strings.Join(parts, " ")
}

func TestEditedFilesReadLikeCleanOnes(t *testing.T) {
	for name, edit := range map[string]*strings.Replacer{
		"clean": strings.NewReplacer(),
		"letter case": strings.NewReplacer("EXPORT", "Export", "Path", "PATH",
			"Squash", "squash", "no_root_squash", "No_Root_Squash"),
		"CRLF": strings.NewReplacer("\n", "\r\n"),
		"CR":   strings.NewReplacer(";\n", "; # note\r"),
		"comments": strings.NewReplacer(";\n", "; # Squash = None; }\n",
			"\nEXPORT\n", "\n# EXPORT { Path = /export/pvc-c; }\nEXPORT # it's ours\n"),
		"quotes": strings.NewReplacer("/export/pvc-a", `"/export/pvc-a"`,
			"/export/pvc-b", `'/export/pvc-b/'`, "root_id_squash", `"root_id_squash"`),
		"no spacing":      strings.NewReplacer("\n", "", "\t", "", " ", ""),
		"odd spacing":     strings.NewReplacer(" = ", "\n  =\t", ";", " ;\n\n"),
		"no semicolons":   strings.NewReplacer(";", ""),
		"other spellings": strings.NewReplacer("no_root_squash", "None", "root_id_squash", "Root_Squash"),
		"a client block": strings.NewReplacer("\tSecType",
			"\tCLIENT { Clients = 10.0.0.0/8, *; Path = /export/x; }\n\tSecType"),
		"an include": strings.NewReplacer("\nNFSV4", "\n%include \"/etc/more.conf\"\nNFSV4"),
	} {
		for _, mark := range []string{"", "\ufeff"} {
			text := mark + edit.Replace(clean(t))
			if got := summary(text); got != "pvc-a:1:none pvc-b:2:root" || Parse(text).damaged() {
				t.Errorf("%s: got %q from:\n%s", name, got, text)
			}
			c := Parse(text)
			c.remove("pvc-a")
			if summary(c.text) != "pvc-b:2:root" || c.damaged() {
				t.Errorf("%s: a removal left:\n%s", name, c.text)
			}
		}
	}
}

func TestWhatCannotBeFollowedSquashesRootOrIsUnknown(t *testing.T) {
	for text, want := range map[string]string{
		"EXPORT { Path=/export/v; }":                                                  "v:0:root",
		"EXPORT { Path=/export/v; } EXPORT_DEFAULTS { Squash=None; }":                 "v:0:none",
		"EXPORT { Path=/export/v; Squash=All; }":                                      "v:0:root",
		"EXPORT { Path=/export/v; Squash=None; CLIENT { Squash=Root; } }":             "v:0:root",
		"EXPORT { Path=/export/v; Squash=None; } EXPORT { Path=/export/v; }":          "v:0:root",
		"EXPORT { Path=/export/v; Squash=none":                                        "v:0:unknown",
		"EXPORT { Path=/export/v; EXPORT { Path=/export/w; Squash=no_root_squash; }":  "v:0:unknown w:0:none",
		"EXPORT { Path=/export/../etc; } EXPORT { Path=/export/a/b; } EXPORT { Path=": "",
	} {
		if got := summary(text); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestRestrictionsThatAreNotHonouredAreNamed(t *testing.T) {
	e := Parse("EXPORT { Path=/export/v; Squash=All; Access_Type=RO; CLIENT { Clients=10.0.0.1; } }").Exports()["v"]
	if got := strings.Join(e.ignored, ", "); got != "Squash = All, CLIENT" {
		t.Fatal(got)
	}
	if got := Parse(clean(t)).Exports()["pvc-a"].ignored; got != nil {
		t.Fatal(got)
	}
}

func TestAFileCutAnywhereIsNeverMisreadAndCanBeMended(t *testing.T) {
	text := clean(t)
	for cut := range len(text) {
		c := Parse(text[:cut])
		for name, e := range c.Exports() {
			if e.Squash != SquashUnknown && e.Squash != Parse(text).Exports()[name].Squash {
				t.Fatalf("cut at %d: %s is misread", cut, name)
			}
		}
		c.repair()
		_, _ = c.add("pvc-a", false)
		_, _ = c.add("pvc-b", true)
		if got := summary(c.text); got != summary(text) || Parse(c.text).damaged() {
			t.Fatalf("cut at %d, and mended:\n%s", cut, c.text)
		}
	}
}

func TestABlocksTextCanBeRemovedAsTheOldServerDoes(t *testing.T) {
	text := clean(t)
	if got := summary(strings.ReplaceAll(text, Parse(text).Exports()["pvc-a"].text, "")); got != "pvc-b:2:root" {
		t.Fatal(got)
	}
}

func TestLimits(t *testing.T) {
	got := fmt.Sprint(Limits("\n1:/export/pvc-a:1048576\r\n2:/export/pvc-b:\nnonsense"))
	if got != "map[pvc-a:1048576]" {
		t.Fatal(got)
	}
}

func FuzzConf(f *testing.F) {
	f.Add(clean(f))
	f.Fuzz(func(t *testing.T, text string) {
		Limits(text)
		c := Parse(text)
		for name, e := range c.Exports() {
			if name == "" || name == ".." || strings.Contains(name, "/") || !strings.Contains(text, e.text) {
				t.Fatalf("a bad export: %+v", e)
			}
			c.remove(name)
		}
		c.repair()
		if e, err := c.add("pvc-new", true); err != nil || !strings.Contains(c.text, e.text) {
			t.Fatalf("cannot add to %q: %v", c.text, err)
		}
	})
}

func TestAVolumeIsReadOnlyUnlessEveryClientCouldWrite(t *testing.T) {
	const readOnlyDefaults = "EXPORT_DEFAULTS { Access_Type = RO; } "
	for text, want := range map[string]bool{
		"EXPORT { Path=/export/v; }":                                      false,
		"EXPORT { Path=/export/v; Access_Type=ro; }":                      true,
		"EXPORT { Path=/export/v; Access_Type=None; }":                    true,
		"EXPORT { Path=/export/v; CLIENT { Clients=a; Access_Type=RW } }": true,
		readOnlyDefaults + "EXPORT { Path=/export/v; }":                   true,
		readOnlyDefaults + "EXPORT { Path=/export/v; Access_Type=RW; }":   false,

		"EXPORT { Path=/export/v; Access_Type=RO; } EXPORT { Path=/export/v; Access_Type=RW; }":          true,
		"EXPORT { Path=/export/v; Access_Type=RW; CLIENT { Access_Type=RO } CLIENT { Access_Type=RW } }": true,
	} {
		if got := Parse(text).Exports()["v"].ReadOnly; got != want {
			t.Errorf("%s: read-only is %t", text, got)
		}
	}
}

func TestEverySettingThatIsNotHonouredIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		clean(t): "",
		"EXPORT { Export_Id=0; Path=/nonexistent; }": "",

		"EXPORT { Export_Id=3; Path=/export/shares/media; }": "the EXPORT of /export/shares/media",
		"EXPORT { Export_Id=3; Path=/export; }":              "the EXPORT of /export,",
		"EXPORT { Path=/export/v; Pseudo=/v; }":              "pseudo = /v",
		"EXPORT { Path=/export/v; SecType=krb5; }":           "sectype = krb5",
		"EXPORT { Path=/export/v; Anonymous_Uid=5; }":        "anonymous_uid = 5",
		"EXPORT { Path=/export/v; Access_Type=MDONLY; }":     "Access_Type = MDONLY",
		"EXPORT { Path=/export/v; FSAL { Name=CEPH; } }":     "FSAL CEPH",
		"EXPORT_DEFAULTS { PrivilegedPort=true; }":           "privilegedport = true in EXPORT_DEFAULTS",
		"EXPORT_DEFAULTS { CLIENT { Clients=a; } }":          "the blocks within EXPORT_DEFAULTS",
		"NFS_Core_Param { MNT_Port=1; }":                     "mnt_port = 1 in NFS_CORE_PARAM",
		"%include more.conf\r\n":                             "%include more.conf",
	} {
		c := Parse(text)
		named := c.ignored
		for _, e := range c.Exports() {
			named = append(named, e.ignored...)
		}
		if got := strings.Join(named, "; "); !strings.HasPrefix(got, want) || want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

package lookup

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/nestfs/nestfs/provisioner/internal/names"
	"github.com/nestfs/nestfs/test/must"
)

func TestTheClassOfANewClaim(t *testing.T) {
	usual, ourDefault, theirDefault := ourClass("nestfs"), ourClass("x"), classOf("standard", "a/other")
	ourDefault.Annotations = map[string]string{names.DefaultClass: "true"}
	theirDefault.Annotations = ourDefault.Annotations
	filled := ourClass("filled")
	filled.Parameters = map[string]string{"Template": "ns/seed"}
	for name, c := range map[string]struct {
		cluster       []runtime.Object
		want, refusal string
	}{
		"the preferred one":        {cluster: []runtime.Object{ourClass("old"), usual, ourDefault}, want: "old"},
		"not another's by chance":  {cluster: []runtime.Object{classOf("old", "a/other"), usual}, want: "nestfs"},
		"the default, if ours":     {cluster: []runtime.Object{usual, ourDefault}, want: "x"},
		"the usual one":            {cluster: []runtime.Object{ourClass("a"), usual, theirDefault}, want: "nestfs"},
		"the only one, not a twin": {cluster: []runtime.Object{ourClass("a"), ourClass("a-csi")}, want: "a"},
		"the only one that suits":  {cluster: []runtime.Object{ourClass("a"), filled, lateClass("b")}, want: "a"},
		"one made for Ganesha": {
			cluster: []runtime.Object{classOf("nfs", "a/b"), podWith("p", "nestfs", nil, "-provisioner=a/b")},
			want:    "nfs",
		},
		"several": {cluster: []runtime.Object{ourClass("a"), ourClass("b")}, refusal: "several classes: a, b"},
		"none":    {cluster: []runtime.Object{theirDefault}, refusal: "no class of nestfs"},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := ChooseClass(t.Context(), fake.NewClientset(c.cluster...), "old")
			must.Equal(t, fmt.Sprintf("the class (%v)", err), got, c.want)
			must.Contains(t, fmt.Sprint(err), c.refusal)
		})
	}
}

func TestNoClaimIsMadeThatWouldNotBeBoundAndEmpty(t *testing.T) {
	filled := ourClass("filled")
	filled.Parameters = map[string]string{"template": "ns/seed"}
	client := fake.NewClientset(filled, lateClass("late"), classOf("other", "a/other"))
	for class, want := range map[string]string{
		"filled": "from a template", "late": "first consumer", "other": "belongs to a/other", "typo": "no class typo",
	} {
		must.Contains(t, fmt.Sprint(Create(t.Context(), client, "ns", "data", Spec{Class: class})), want)
		must.Is(t, class, must.ErrOf(SpecOf(t.Context(), client, "ns", "data")), ErrNoClaim)
	}
}

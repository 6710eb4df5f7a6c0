package sides

import "testing"

func TestSides(t *testing.T) {
	for text, want := range map[string]Side{
		"data:":             {claim: "data"},
		"shop/db.v2:/a:b":   {namespace: "shop", claim: "db.v2", path: "/a:b"},
		"./data:x":          {local: "./data:x"},
		"a/b/c:d":           {local: "a/b/c:d"},
		"nfs://host/a b?#":  {address: "host:2049", path: "a b?#"},
		"nfs://[::1]:12049": {address: "[::1]:12049"},
	} {
		want.text = text
		if got, err := Parse(text); got != want || err != nil {
			t.Errorf("got %+v and %v, want %+v", got, err, want)
		}
	}
}

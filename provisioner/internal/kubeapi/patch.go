package kubeapi

import (
	"context"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Fields are the part of an object that a merge patch changes. A nil value removes its field.
type Fields map[string]any

type patcher[T any] interface {
	Patch(context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string) (T, error)
}

// Patch merges a change into an object. A uid or a resourceVersion in the change is a precondition.
func Patch[T any](
	ctx context.Context, api patcher[T], name string, change Fields, subresource ...string,
) (patched T, err error) {
	data, err := json.Marshal(change)
	if err != nil {
		return patched, err
	}
	return api.Patch(ctx, name, types.MergePatchType, data, metav1.PatchOptions{}, subresource...)
}

package doctor

import (
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/nestfs/nestfs/provisioner/finding"
	"github.com/nestfs/nestfs/provisioner/internal/lease"
	"github.com/nestfs/nestfs/provisioner/internal/names"
	"github.com/nestfs/nestfs/provisioner/internal/rights"
)

func (v *view) checkRights(ctx context.Context) []finding.Finding {
	const check = "RBAC"
	var found []finding.Finding
	checked := map[string]bool{"": true}
	for _, l := range v.leasesOf(names.RoleServer) {
		account := l.Annotations[names.Account]
		if checked[account] {
			continue
		}
		checked[account] = true
		for _, feature := range rights.All {
			missing, err := feature.Missing(ctx, v.client, account, l.Namespace)
			if apierrors.IsForbidden(err) && l.Namespace == v.options.Namespace {
				missing, err = feature.Missing(ctx, v.client, "", l.Namespace) // we are in the server's pod
			}
			if err != nil {
				return []finding.Finding{finding.Skip(check, err)}
			} else if len(missing) > 0 {
				verbs := strings.Join(missing, ", ")
				found = append(found, finding.Fail(check,
					fmt.Sprintf("%s may not %s, which it needs for %s", account, verbs, feature.Name),
					"run helm upgrade with rbac.create=true, or add those verbs to its role"))
				if _, alive := lease.Holding(&l); !alive {
					break // it has probably been uninstalled, and lacks them all
				}
			}
		}
	}
	if len(checked) == 1 {
		why := errors.New("no server has said what account it uses; its log lists what it lacks")
		return []finding.Finding{finding.Skip(check, why)}
	}
	return finding.OrPass(found, check, "the servers have all their rights")
}

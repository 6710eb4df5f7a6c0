//go:build linux

package provisioner

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nestfs/nestfs/nfsserver"
	"github.com/nestfs/nestfs/provisioner/internal/catalog"
	"github.com/nestfs/nestfs/provisioner/internal/mountopt"
)

// parameters are what a class asks for.
type parameters struct {
	root         catalog.Root
	modeSet      bool
	csi          bool
	template     catalog.Claim // the zero value for none
	rootSquash   bool
	devices      bool
	enforce      bool
	archive      bool
	durability   nfsserver.Durability
	mountOptions []string
	gaveUpV4     bool // the class asks for a version 4 that this server does not speak
}

var parameterParsers = map[string]func(*parameters, string) error{
	"uid":             func(p *parameters, v string) error { return parseID(v, &p.root.UID) },
	"gid":             func(p *parameters, v string) error { return parseID(v, &p.root.GID) },
	"rootSquash":      func(p *parameters, v string) error { return parseBool(v, &p.rootSquash) },
	"devices":         func(p *parameters, v string) error { return parseBool(v, &p.devices) },
	"csi":             func(p *parameters, v string) error { return parseBool(v, &p.csi) },
	"enforceCapacity": func(p *parameters, v string) error { return parseBool(v, &p.enforce) },
	"mountOptions": func(p *parameters, v string) error {
		p.mountOptions = mountopt.AsTyped(v)
		return nil
	},
	"mode": func(p *parameters, v string) error {
		mode, err := strconv.ParseUint(strings.TrimPrefix(v, "0o"), 8, 12)
		if err != nil {
			return errors.New("use an octal mode such as 2777")
		}
		p.root.Mode, p.modeSet = uint32(mode), true
		return nil
	},
	"durability": func(p *parameters, v string) (err error) {
		p.durability, err = nfsserver.ParseDurability(strings.ToLower(v))
		return err
	},
	"template": func(p *parameters, v string) (err error) {
		p.template, err = parseClaimName(v)
		return err
	},
	"onDelete": func(p *parameters, v string) error {
		p.archive = strings.EqualFold(v, "archive")
		if !p.archive && !strings.EqualFold(v, "delete") {
			return errors.New("use delete or archive")
		}
		return nil
	},
}

func parseID(v string, id *int) error {
	if strings.EqualFold(v, "none") {
		return nil
	}
	n, err := strconv.ParseUint(v, 10, 32)
	if err != nil || n == 1<<32-1 {
		return errors.New("use a number, or none")
	}
	*id = int(n)
	return nil
}

func parseClaimName(key string) (catalog.Claim, error) {
	namespace, name, _ := strings.Cut(key, "/")
	if len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0 {
		return catalog.Claim{}, errors.New("give a claim as namespace/name")
	}
	return catalog.Claim{Namespace: namespace, Name: name}, nil
}

func parseBool(v string, b *bool) (err error) {
	*b, err = strconv.ParseBool(strings.ToLower(v))
	if err != nil {
		return errors.New("use true or false")
	}
	return nil
}

func parseClass(class *storagev1.StorageClass, h habits, servesNFS4 bool) (parameters, error) {
	p := parameters{root: catalog.Root{UID: -1, GID: -1}, enforce: true, durability: nfsserver.Strict}
	if err := p.setAll(class.Parameters); err != nil {
		return p, err
	}
	if p.devices && p.rootSquash {
		return p, errors.New("the class sets devices, which only root can make, and rootSquash; remove one")
	}
	if !p.modeSet {
		p.root.Mode = h.defaultMode(p.root)
	}
	asked := mountopt.Merge(p.mountOptions, mountopt.AsTyped(class.MountOptions...))
	p.mountOptions, p.gaveUpV4 = mountopt.Served(asked, servesNFS4)
	return p, checkMountOptions(p.mountOptions)
}

// templateOf returns the claim that a class names as its template, or the zero value.
func templateOf(class *storagev1.StorageClass) catalog.Claim {
	var p parameters
	_ = p.setAll(class.Parameters) // provisioning reports what is wrong
	return p.template
}

// setAll reads a class's parameters, whose names may be in any case.
func (p *parameters) setAll(values map[string]string) error {
	known := slices.Sorted(maps.Keys(parameterParsers))
	seen := map[int]string{}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		i := slices.IndexFunc(known, func(name string) bool { return strings.EqualFold(name, key) })
		if i < 0 {
			return fmt.Errorf("the class has the unknown parameter %q; the known ones are %s",
				key, strings.Join(known, ", "))
		}
		if other, twice := seen[i]; twice {
			return fmt.Errorf("the class has both %q and %q; remove one", other, key)
		}
		seen[i] = key
		if err := parameterParsers[known[i]](p, strings.TrimSpace(values[key])); err != nil {
			return fmt.Errorf("the class's parameter %s is %q: %w", key, values[key], err)
		}
	}
	return nil
}

func checkMountOptions(options []string) error {
	// With sloppy, a mount passes over what it does not know.
	if i := slices.IndexFunc(options, mountopt.IsForExports); i >= 0 && !slices.Contains(options, "sloppy") {
		return fmt.Errorf("the class has the mount option %s, which belongs in /etc/exports and fails every mount; "+
			"remove it. The class parameters rootSquash, uid and gid decide about owners", options[i])
	}
	version := mountopt.Value(options, "vers")
	if version != "" && version != "3" && !mountopt.AsksServedV4(options) {
		return fmt.Errorf("the class asks for NFS version %s, and nestfs speaks 3, 4.1 and 4.2; choose one", version)
	}
	if proto := mountopt.Value(options, "proto"); proto != "" && !strings.HasPrefix(proto, "tcp") {
		return fmt.Errorf("the class asks for NFS over %s, and nestfs serves it over TCP; remove that mount option",
			proto)
	}
	return nil
}

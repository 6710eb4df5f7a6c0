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

	"github.com/nestfs/nestfs/nfsserver"
	"github.com/nestfs/nestfs/provisioner/internal/catalog"
	"github.com/nestfs/nestfs/provisioner/internal/mountopt"
)

// parameters are what a class asks for.
type parameters struct {
	root         catalog.Root
	modeSet      bool
	rootSquash   bool
	enforce      bool
	archive      bool
	durability   nfsserver.Durability
	mountOptions []string
	askedForV4   bool
}

var parameterParsers = map[string]func(*parameters, string) error{
	"uid":             func(p *parameters, v string) error { return parseID(v, &p.root.UID) },
	"gid":             func(p *parameters, v string) error { return parseID(v, &p.root.GID) },
	"rootSquash":      func(p *parameters, v string) error { return parseBool(v, &p.rootSquash) },
	"enforceCapacity": func(p *parameters, v string) error { return parseBool(v, &p.enforce) },
	"mountOptions":    func(p *parameters, v string) error { p.mountOptions = mountopt.Split(v); return nil },
	"mode": func(p *parameters, v string) error {
		mode, err := strconv.ParseUint(strings.TrimPrefix(v, "0o"), 8, 12)
		if p.root.Mode, p.modeSet = uint32(mode), true; err != nil {
			return errors.New("use an octal mode such as 2777")
		}
		return nil
	},
	"durability": func(p *parameters, v string) (err error) {
		p.durability, err = nfsserver.ParseDurability(strings.ToLower(v))
		return err
	},
	"onDelete": func(p *parameters, v string) error {
		if p.archive = strings.EqualFold(v, "archive"); !p.archive && !strings.EqualFold(v, "delete") {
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
	if *id = int(n); err != nil || n == 1<<32-1 {
		return errors.New("use a number, or none")
	}
	return nil
}

func parseBool(v string, b *bool) (err error) {
	if *b, err = strconv.ParseBool(strings.ToLower(v)); err != nil {
		return errors.New("use true or false")
	}
	return nil
}

// parseClass reads a class. With likeGanesha, a gid closes the volume to others.
func parseClass(class *storagev1.StorageClass, likeGanesha bool) (parameters, error) {
	p := parameters{root: catalog.Root{UID: -1, GID: -1, Mode: 0o2777}, enforce: true, durability: nfsserver.Standard}
	known, seen := slices.Sorted(maps.Keys(parameterParsers)), map[int]string{}
	for _, key := range slices.Sorted(maps.Keys(class.Parameters)) {
		i := slices.IndexFunc(known, func(name string) bool { return strings.EqualFold(name, key) })
		if i < 0 {
			return p, fmt.Errorf("the class has the unknown parameter %q; the known ones are %s", key, strings.Join(known, ", "))
		} else if other, twice := seen[i]; twice {
			return p, fmt.Errorf("the class has both %q and %q; remove one", other, key)
		}
		seen[i] = key
		value := class.Parameters[key]
		if err := parameterParsers[known[i]](&p, strings.TrimSpace(value)); err != nil {
			return p, fmt.Errorf("the class's parameter %s is %q: %w", key, value, err)
		}
	}
	if likeGanesha && p.root.GID > 0 && p.root.UID < 0 && !p.modeSet {
		p.root.Mode = 0o2071
	}
	p.mountOptions, p.askedForV4 = mountopt.WithoutV4(mountopt.Merge(p.mountOptions, mountopt.Split(class.MountOptions...)))
	if version := mountopt.Value(p.mountOptions, "vers"); version != "" && version != "3" {
		return p, fmt.Errorf("the class asks for NFS version %s, and nestfs speaks 3; remove that mount option", version)
	} else if proto := mountopt.Value(p.mountOptions, "proto"); proto != "" && !strings.HasPrefix(proto, "tcp") {
		return p, fmt.Errorf("the class asks for NFS over %s, and nestfs serves it over TCP; remove that mount option", proto)
	}
	return p, nil
}

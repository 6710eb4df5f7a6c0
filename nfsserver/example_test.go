//go:build linux

package nfsserver_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/go-git/go-billy/v5/util"

	"github.com/nestfs/nestfs/nfsserver"
	"github.com/nestfs/nestfs/nfsserver/nfsclient"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Serve a directory, put a file in it, and read that over NFS.
func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer os.RemoveAll(dir)

	server, err := nfsserver.Open(nfsserver.Config{Dir: dir})
	check(err)
	defer func() { check(server.Shutdown(ctx)) }()
	volume, err := server.OpenVolume(nfsserver.VolumeConfig{Limit: 1 << 30})
	check(err)
	check(util.WriteFile(volume.Filesystem(), "greeting", []byte("hello"), 0o644))
	check(volume.Export("/", nfsserver.ExportOptions{Listed: true}))
	port, err := server.Listen(nfsserver.NFS, "127.0.0.1", 0)
	check(err)

	client, err := nfsclient.Dial(ctx, fmt.Sprint("127.0.0.1:", port), 0)
	check(err)
	defer client.Close()
	root, err := client.Mount("/")
	check(err)
	file, attr, err := client.Lookup(root, "greeting")
	check(err)
	data := make([]byte, attr.Filesize)
	_, err = client.Read(file, data, 0)
	check(err)
	fmt.Println(string(data))
	// Output: hello
}

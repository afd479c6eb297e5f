// An in-memory OCI registry on loopback, with the referrers API that docker-registry lacks.
//
// It is go-containerregistry's. `crane registry serve` runs the same one, but cannot turn that API on.
package main

import (
	"log"
	"net"
	"net/http"

	"github.com/google/go-containerregistry/pkg/registry"
)

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("listening on %s, with the referrers API", listener.Addr())
	log.Fatal(http.Serve(listener, registry.New(registry.WithReferrersSupport(true))))
}

//go:build !wasm

package main

import (
	"crypto/tls"
	"flag"
	"log"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
)

var (
	port        = flag.Int("webhook-port", 0, "the webhook's port, on loopback")
	certDir     = flag.String("cert-dir", "", "the folder with tls.crt and tls.key")
	metrics     = flag.String("metrics", "0", "the address of /metrics")
	concurrency = flag.Int("concurrency", 1, "parents in progress at once")
	resync      = flag.Duration("resync", 0, "reconcile the parents, and each again after this long")
	spinOn      = flag.String("spin-on", "", "run a reconciler that never returns, for the parents of this group")
)

func main() {
	flag.Parse()
	ctrl.SetLogger(zap.New())
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	scheme, parentGroup := runtime.NewScheme(), group
	if *spinOn != "" {
		parentGroup = *spinOn
	}
	addToScheme(scheme, parentGroup)
	if err := clientgoscheme.AddToScheme(scheme); err != nil {
		return err
	}

	// Kubebuilder's scaffold turns HTTP/2 off.
	tlsOptions := []func(*tls.Config){func(config *tls.Config) { config.NextProtos = []string{"http/1.1"} }}
	server := webhook.NewServer(webhook.Options{Host: "127.0.0.1", Port: *port, CertDir: *certDir, TLSOpts: tlsOptions})
	manager, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{
		Scheme:        scheme,
		Metrics:       metricsserver.Options{BindAddress: *metrics},
		WebhookServer: server,
	})
	if err != nil {
		return err
	}
	if err := ctrl.NewWebhookManagedBy(manager, &CheckedSite{}).WithValidator(validator{}).Complete(); err != nil {
		return err
	}

	options := controller.Options{MaxConcurrentReconciles: *concurrency}
	sites := ctrl.NewControllerManagedBy(manager).For(&Site{}).WithOptions(options)
	switch {
	case *spinOn != "":
		err = sites.Complete(reconcile.Func(spin))
	case *resync > 0:
		err = sites.Owns(&corev1.ConfigMap{}).Complete(&reconciler{manager.GetClient(), *resync})
	}
	if err != nil {
		return err
	}
	return manager.Start(ctrl.SetupSignalHandler())
}

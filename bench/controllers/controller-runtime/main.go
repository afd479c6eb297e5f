//go:build !wasm

package main

import (
	"crypto/tls"
	"flag"
	"log"

	appsv1 "k8s.io/api/apps/v1"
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
	parentGroup = flag.String("group", group, "the API group of the parents")
	conditions  = flag.Bool("conditions", false, "put conditions in the status")
	metrics     = flag.String("metrics", "0", "the address of /metrics")
	concurrency = flag.Int("concurrency", 1, "parents in progress at once")

	port    = flag.Int("webhook-port", 0, "serve the webhook on this port of loopback, in place of doing the job")
	certDir = flag.String("cert-dir", "", "the folder with tls.crt and tls.key")
	resync  = flag.Duration("resync", 0, "beside the webhook, reconcile the parents, and each again after this long")
	spins   = flag.Bool("spin", false, "beside the webhook, run a reconciler that never returns")
)

func main() {
	flag.Parse()
	ctrl.SetLogger(zap.New())
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	scheme := runtime.NewScheme()
	addToScheme(scheme, *parentGroup)
	if err := clientgoscheme.AddToScheme(scheme); err != nil {
		return err
	}

	config := ctrl.GetConfigOrDie()
	// This turns the client's rate limit off.
	config.QPS = -1
	// Kubebuilder's scaffold turns HTTP/2 off.
	tlsOptions := []func(*tls.Config){func(config *tls.Config) { config.NextProtos = []string{"http/1.1"} }}
	server := webhook.NewServer(webhook.Options{Host: "127.0.0.1", Port: *port, CertDir: *certDir, TLSOpts: tlsOptions})
	manager, err := ctrl.NewManager(config, ctrl.Options{
		Scheme:        scheme,
		Metrics:       metricsserver.Options{BindAddress: *metrics},
		WebhookServer: server,
	})
	if err != nil {
		return err
	}
	if err := setUp(manager); err != nil {
		return err
	}
	return manager.Start(ctrl.SetupSignalHandler())
}

func setUp(manager ctrl.Manager) error {
	options := controller.Options{MaxConcurrentReconciles: *concurrency}
	sites := ctrl.NewControllerManagedBy(manager).For(&Site{}).WithOptions(options)
	if *port == 0 {
		sites = sites.Owns(&corev1.ConfigMap{}).Owns(&appsv1.Deployment{}).Owns(&corev1.Service{})
		return sites.Complete(&reconciler{manager.GetClient(), *conditions})
	}

	if err := ctrl.NewWebhookManagedBy(manager, &CheckedSite{}).WithValidator(validator{}).Complete(); err != nil {
		return err
	}
	switch {
	case *spins:
		return sites.Complete(reconcile.Func(spin))
	case *resync > 0:
		return sites.Owns(&corev1.ConfigMap{}).Complete(&resyncer{manager.GetClient(), *resync})
	}
	return nil
}

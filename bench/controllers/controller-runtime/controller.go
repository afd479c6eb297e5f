//go:build !wasm

package main

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// reconciler does the same job as ../webhook/sync.js. It reads from the cache, and writes only what differs.
type reconciler struct {
	client.Client
	resync time.Duration
}

func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var site Site
	if err := r.Get(ctx, request.NamespacedName, &site); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}

	child := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: site.Name, Namespace: site.Namespace}}
	_, err := ctrl.CreateOrUpdate(ctx, r.Client, child, func() error {
		child.Data = map[string]string{"GREETING": site.Spec.Greeting}
		return ctrl.SetControllerReference(&site, child, r.Scheme())
	})
	if err != nil {
		return ctrl.Result{}, err
	}

	url := fmt.Sprintf("http://%s.%s.svc", site.Name, site.Namespace)
	if status := (SiteStatus{URL: url, ObservedGeneration: site.Generation}); site.Status != status {
		site.Status = status
		if err := r.Status().Update(ctx, &site); err != nil {
			return ctrl.Result{}, err
		}
	}
	return ctrl.Result{RequeueAfter: r.resync}, nil
}

func spin(context.Context, ctrl.Request) (ctrl.Result, error) {
	for {
	}
}

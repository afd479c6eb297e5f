//go:build !wasm

package main

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// resyncer is a load beside the webhook. It does the same job as ../webhook/sync.js, again and again.
type resyncer struct {
	client.Client
	period time.Duration
}

func (r *resyncer) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var site Site
	if err := r.Get(ctx, request.NamespacedName, &site); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	var configMap corev1.ConfigMap
	setData := func() { configMap.Data = map[string]string{"GREETING": site.Spec.Greeting} }
	if err := writeChild(ctx, r.Client, &site, &configMap, setData); err != nil {
		return ctrl.Result{}, err
	}
	if err := writeStatus(ctx, r.Client, &site, statusOf(&site)); err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: r.period}, nil
}

// spin is the other load beside the webhook.
func spin(context.Context, ctrl.Request) (ctrl.Result, error) {
	for {
	}
}

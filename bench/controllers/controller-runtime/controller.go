//go:build !wasm

package main

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// reconciler does the same job as ../js/hook.js. It reads from the cache, and writes only what differs.
type reconciler struct {
	client.Client
	withConditions bool
}

func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var site Site
	if err := r.Get(ctx, request.NamespacedName, &site); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}

	var configMap corev1.ConfigMap
	if err := writeChild(ctx, r.Client, &site, &configMap, func() { mutateConfigMap(&configMap, &site) }); err != nil {
		return ctrl.Result{}, err
	}
	var deployment appsv1.Deployment
	if err := writeChild(ctx, r.Client, &site, &deployment, func() { mutateDeployment(&deployment, &site) }); err != nil {
		return ctrl.Result{}, err
	}
	var service corev1.Service
	if err := writeChild(ctx, r.Client, &site, &service, func() { mutateService(&service, &site) }); err != nil {
		return ctrl.Result{}, err
	}

	status := statusOf(&site)
	if r.withConditions {
		setConditions(&status, &site, &deployment)
	}
	return ctrl.Result{}, writeStatus(ctx, r.Client, &site, status)
}

func writeChild(ctx context.Context, api client.Client, site *Site, child client.Object, mutate func()) error {
	child.SetName(site.Name)
	child.SetNamespace(site.Namespace)
	_, err := ctrl.CreateOrUpdate(ctx, api, child, func() error {
		mutate()
		return ctrl.SetControllerReference(site, child, api.Scheme())
	})
	return err
}

const nameLabel = "app.kubernetes.io/name"

func mutateConfigMap(configMap *corev1.ConfigMap, site *Site) {
	metav1.SetMetaDataLabel(&configMap.ObjectMeta, nameLabel, site.Name)
	configMap.Data = map[string]string{"GREETING": site.Spec.Greeting}
}

// mutateDeployment leaves the API server's defaults alone. Resetting one would cause an update in every reconcile.
func mutateDeployment(deployment *appsv1.Deployment, site *Site) {
	metav1.SetMetaDataLabel(&deployment.ObjectMeta, nameLabel, site.Name)
	labels := map[string]string{nameLabel: site.Name}
	deployment.Spec.Replicas = &site.Spec.Replicas
	deployment.Spec.Selector = &metav1.LabelSelector{MatchLabels: labels}
	deployment.Spec.Template.Labels = labels

	pod := &deployment.Spec.Template.Spec
	if len(pod.Containers) == 0 {
		pod.Containers = make([]corev1.Container, 1)
	}
	container := &pod.Containers[0]
	container.Name, container.Image = "web", site.Spec.Image
	container.Ports = []corev1.ContainerPort{{ContainerPort: 8080, Protocol: corev1.ProtocolTCP}}
	configMap := corev1.LocalObjectReference{Name: site.Name}
	container.EnvFrom = []corev1.EnvFromSource{{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: configMap}}}
}

func mutateService(service *corev1.Service, site *Site) {
	metav1.SetMetaDataLabel(&service.ObjectMeta, nameLabel, site.Name)
	service.Spec.ClusterIP = corev1.ClusterIPNone
	service.Spec.Selector = map[string]string{nameLabel: site.Name}
	service.Spec.Ports = []corev1.ServicePort{{Port: 80, TargetPort: intstr.FromInt32(8080), Protocol: corev1.ProtocolTCP}}
}

// statusOf keeps the conditions that the Site has, for the sake of their transition times.
func statusOf(site *Site) SiteStatus {
	status := site.Status.deepCopy()
	status.URL = fmt.Sprintf("http://%s.%s.svc", site.Name, site.Namespace)
	status.ObservedGeneration = site.Generation
	return status
}

// setConditions sets the two that the host does.
func setConditions(status *SiteStatus, site *Site, deployment *appsv1.Deployment) {
	synced := metav1.Condition{Type: "Synced", Status: metav1.ConditionTrue, Reason: "Synced"}
	ready := metav1.Condition{Type: "Ready", Status: metav1.ConditionTrue, Reason: "ChildrenReady"}
	if deployment.Status.AvailableReplicas < site.Spec.Replicas {
		ready.Status, ready.Reason = metav1.ConditionFalse, "WaitingForChildren"
		ready.Message = "waiting for Deployment " + deployment.Name
	}
	for _, condition := range []metav1.Condition{synced, ready} {
		condition.ObservedGeneration = site.Generation
		meta.SetStatusCondition(&status.Conditions, condition)
	}
}

func writeStatus(ctx context.Context, api client.Client, site *Site, status SiteStatus) error {
	if equality.Semantic.DeepEqual(site.Status, status) {
		return nil
	}
	site.Status = status
	return api.Status().Update(ctx, site)
}

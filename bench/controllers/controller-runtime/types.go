//go:build !wasm

package main

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const group = "bench.example.com"

var checkedKind = schema.GroupVersionKind{Group: "go." + group, Version: "v1", Kind: "Site"}

type SiteSpec struct {
	Image    string `json:"image"`
	Replicas int32  `json:"replicas"`
	Greeting string `json:"greeting"`
}

type SiteStatus struct {
	URL                string             `json:"url,omitempty"`
	ObservedGeneration int64              `json:"observedGeneration,omitempty"`
	Conditions         []metav1.Condition `json:"conditions,omitempty"`
}

func (s SiteStatus) deepCopy() SiteStatus {
	s.Conditions = slices.Clone(s.Conditions)
	return s
}

type Site struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Spec              SiteSpec   `json:"spec"`
	Status            SiteStatus `json:"status,omitzero"`
}

type SiteList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Site `json:"items"`
}

// CheckedSite is the kind that the webhook validates. A scheme needs a type for each kind.
type CheckedSite Site

func (s *Site) DeepCopyObject() runtime.Object {
	out := *s
	s.ObjectMeta.DeepCopyInto(&out.ObjectMeta)
	out.Status = s.Status.deepCopy()
	return &out
}

func (s *CheckedSite) DeepCopyObject() runtime.Object {
	return (*CheckedSite)((*Site)(s).DeepCopyObject().(*Site))
}

func (l *SiteList) DeepCopyObject() runtime.Object {
	out := SiteList{TypeMeta: l.TypeMeta, ListMeta: *l.ListMeta.DeepCopy(), Items: make([]Site, len(l.Items))}
	for i := range l.Items {
		out.Items[i] = *l.Items[i].DeepCopyObject().(*Site)
	}
	return &out
}

func addToScheme(scheme *runtime.Scheme, parentGroup string) {
	version := schema.GroupVersion{Group: parentGroup, Version: "v1"}
	scheme.AddKnownTypes(version, &Site{}, &SiteList{})
	metav1.AddToGroupVersion(scheme, version)
	scheme.AddKnownTypeWithName(checkedKind, &CheckedSite{})
}

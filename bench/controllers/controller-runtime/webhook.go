//go:build !wasm

package main

import (
	"context"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// validator makes the same check as ../webhook/validate.js.
type validator struct{}

func (validator) ValidateCreate(_ context.Context, site *CheckedSite) (admission.Warnings, error) {
	var errs field.ErrorList
	spec := field.NewPath("spec")
	if site.Spec.Replicas%2 == 0 {
		errs = append(errs, field.Invalid(spec.Child("replicas"), site.Spec.Replicas, "must be odd"))
	}
	if !strings.Contains(site.Spec.Image, ":") {
		errs = append(errs, field.Invalid(spec.Child("image"), site.Spec.Image, "must have a tag"))
	}
	if len(errs) > 0 {
		return nil, apierrors.NewInvalid(checkedKind.GroupKind(), site.Name, errs)
	}
	return nil, nil
}

func (v validator) ValidateUpdate(ctx context.Context, _, site *CheckedSite) (admission.Warnings, error) {
	return v.ValidateCreate(ctx, site)
}

func (validator) ValidateDelete(context.Context, *CheckedSite) (admission.Warnings, error) {
	return nil, nil
}

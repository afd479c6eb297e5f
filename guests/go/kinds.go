package wasmcontroller

// Code written for client-go leaves TypeMeta empty, because its client knows each type's kind. The types of k8s.io/api
// are recognised here by their package's path, so that the SDK need not depend on them.

import (
	"cmp"
	"reflect"
	"strings"
)

// withTypeMeta returns a copy of a k8s.io/api object with any empty apiVersion or kind filled in, and all else as it is.
func withTypeMeta(object any) any {
	original := reflect.Indirect(reflect.ValueOf(object))
	if original.Kind() != reflect.Struct {
		return object
	}
	apiVersion := apiVersionOf(original.Type().PkgPath())
	if apiVersion == "" || !original.FieldByName("TypeMeta").IsValid() {
		return object
	}
	filled := reflect.New(original.Type())
	filled.Elem().Set(original)
	for name, value := range map[string]string{"APIVersion": apiVersion, "Kind": original.Type().Name()} {
		field := filled.Elem().FieldByName("TypeMeta").FieldByName(name)
		field.SetString(cmp.Or(field.String(), value))
	}
	return filled.Interface()
}

// apiVersionOf returns "" for a package that is not k8s.io/api/GROUP/VERSION.
func apiVersionOf(packagePath string) string {
	rest, isAPI := strings.CutPrefix(packagePath, "k8s.io/api/")
	group, version, hasVersion := strings.Cut(rest, "/")
	if !isAPI || !hasVersion {
		return ""
	}
	switch group {
	case "core":
		return version
	case "apps", "autoscaling", "batch", "extensions", "policy":
		return group + "/" + version
	case "apiserverinternal":
		return "internal.apiserver.k8s.io/" + version
	case "flowcontrol":
		return "flowcontrol.apiserver.k8s.io/" + version
	case "rbac":
		return "rbac.authorization.k8s.io/" + version
	}
	return group + ".k8s.io/" + version
}

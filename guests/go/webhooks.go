package wasmcontroller

// The hooks that answer the API server. Each runs only if rule.yaml asks for it.

// OnValidate makes hook the module's validate hook, which may refuse a request. Call it from init.
// A [Rejection] refuses the request too. After any other error, the rule's failurePolicy decides.
func OnValidate(hook func(AdmissionRequest, *Context) (ValidateResponse, error)) {
	register("validate", hook)
}

// OnMutate makes hook the module's mutate hook, which may change an object before it is stored. Call it from init.
func OnMutate(hook func(AdmissionRequest, *Context) (MutateResponse, error)) {
	register("mutate", hook)
}

// OnConvert makes hook the module's convert hook, which may not look up or read anything. Call it from init.
func OnConvert(hook func(ConvertRequest, *Context) (ConvertResponse, error)) {
	register("convert", hook)
}

// OnQuery makes hook the module's query hook, which computes the objects of the rule's api. Call it from init.
func OnQuery(hook func(QueryRequest, *Context) (QueryResponse, error)) {
	register("query", func(request QueryRequest, ctx *Context) (QueryResponse, error) {
		response, err := hook(request, ctx)
		if response.Items == nil {
			// A nil slice would be written as null, and the host needs a list.
			response.Items = []any{}
		}
		return response, err
	})
}

func register[In, Out any](name string, hook func(In, *Context) (Out, error)) {
	hooks[name] = func(document []byte, ctx *Context) ([]byte, error) { return invoke(hook, document, ctx) }
}

// A User made a request, and the API server has authenticated them.
type User struct {
	Username string              `json:"username"`
	UID      string              `json:"uid"`
	Groups   []string            `json:"groups"`
	Extra    map[string][]string `json:"extra"`
}

// An AdmissionRequest is what validate and mutate are given.
// Its objects are untyped, because a struct would drop the fields that it does not know.
type AdmissionRequest struct {
	// Operation is "CREATE", "UPDATE" or "DELETE".
	Operation string `json:"operation"`
	// Object is the object as it would be stored, and nil for a DELETE.
	Object Object `json:"object"`
	// OldObject is the object as it is stored, and nil for a CREATE.
	OldObject Object `json:"oldObject"`
	User      User   `json:"user"`
	DryRun    bool   `json:"dryRun"`
	// Config is the rule's config.
	Config Object `json:"config"`
}

// A ValidateResponse refuses the request if it has any Errors. The zero value allows it.
type ValidateResponse struct {
	Errors []FieldError `json:"errors,omitzero"`
	// Warnings are shown to the user, whether or not the request is refused.
	Warnings []string `json:"warnings,omitzero"`
}

// A FieldError is a reason to refuse a request.
type FieldError struct {
	// Field is a path such as "spec.size", or empty.
	Field   string `json:"field,omitzero"`
	Message string `json:"message"`
}

// A MutateResponse says what to store. The zero value changes nothing.
type MutateResponse struct {
	// Object is the whole object, as it should be stored.
	Object   Object   `json:"object,omitzero"`
	Warnings []string `json:"warnings,omitzero"`
}

// A ConvertRequest asks for one object in another version.
type ConvertRequest struct {
	// Object may lack any field but apiVersion, kind and metadata, even a required one or the name.
	Object Object `json:"object"`
	// APIVersion is the version that is wanted.
	APIVersion string `json:"apiVersion"`
	// Config is the rule's config.
	Config Object `json:"config"`
}

// A ConvertResponse has the converted object.
// The host sets its apiVersion and kind, and all of its metadata but the labels and annotations.
type ConvertResponse struct {
	Object Object `json:"object"`
}

// A QueryRequest asks for one computed object, or for a list of them.
type QueryRequest struct {
	// Name is empty for a list.
	Name string `json:"name,omitzero"`
	// Namespace is empty for a cluster-scoped kind, and for a list of all namespaces.
	Namespace string `json:"namespace,omitzero"`
	User      User   `json:"user"`
	// Config is the rule's config.
	Config Object `json:"config"`
}

// A QueryResponse has the computed objects.
// The host sets each one's apiVersion and kind, and leaves out those that were not asked for.
type QueryResponse struct {
	Items []any `json:"items"`
}

// As reads an untyped object as a T, and returns nil for a nil object.
// Make changes in the object itself: the T has lost every field that its type lacks.
func As[T any](object Object) (*T, error) {
	var typed *T
	if err := convert(object, &typed); err != nil {
		return nil, err
	}
	return typed, nil
}

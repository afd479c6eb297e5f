package main

import (
	"encoding/json"
	"errors"

	"conformance/probes"
	wc "wasmcontroller"
)

func init() {
	wc.OnValidate(validate)
	wc.OnMutate(mutate)
	wc.OnConvert(convert)
	wc.OnQuery(query)
}

func validate(request wc.AdmissionRequest, ctx *wc.Context) (wc.ValidateResponse, error) {
	var response wc.ValidateResponse
	switch request.Config["probe"] {
	case "refuse":
		response.Errors = []wc.FieldError{{Field: "spec.size", Message: "pair"}, {Message: "refusé"}}
		response.Warnings = []string{"déconseillé"}
	case "echo":
		response.Warnings = []string{string(must(json.Marshal(request)))}
	case "reads":
		secret := must(wc.Get[json.RawMessage](ctx, "v1", "Secret", "clé", ""))
		response.Warnings = []string{string(*secret), must(ctx.HTTP().Get("mirror", "a", wc.HTTPOptions{})).Body}
	case "reject":
		return response, wc.Reject("refusé")
	case "fail":
		return response, errors.New("échec")
	}
	return response, nil
}

func mutate(request wc.AdmissionRequest, _ *wc.Context) (wc.MutateResponse, error) {
	if request.Config["probe"] != "label" {
		return wc.MutateResponse{}, nil
	}
	probes.AddLabel(request.Object)
	return wc.MutateResponse{Object: request.Object, Warnings: []string{"étiqueté"}}, nil
}

func convert(request wc.ConvertRequest, ctx *wc.Context) (wc.ConvertResponse, error) {
	request.Object["note"] = request.APIVersion
	if request.Config["probe"] == "lookup" {
		request.Object["note"] = refusal(wc.Get[wc.Object](ctx, "v1", "Secret", "a", ""))
	}
	return wc.ConvertResponse{Object: request.Object}, nil
}

func query(request wc.QueryRequest, _ *wc.Context) (wc.QueryResponse, error) {
	items := probes.Items(nilIfEmpty(request.Name), nilIfEmpty(request.Namespace), request.User.Username, request.Config["probe"])
	return wc.QueryResponse{Items: items}, nil
}

func nilIfEmpty(text string) any {
	if text == "" {
		return nil
	}
	return text
}

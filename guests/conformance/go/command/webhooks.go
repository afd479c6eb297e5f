package main

import (
	"encoding/json"
	"log"

	"conformance/probes"
)

var webhooks = map[string]func(request object, probe any) object{
	"validate": validate,
	"mutate":   mutate,
	"convert":  convert,
	"query":    query,
}

func validate(request object, probe any) object {
	switch probe {
	case "refuse":
		errors := []object{{"field": "spec.size", "message": "pair"}, {"message": "refusé"}}
		return object{"errors": errors, "warnings": []string{"déconseillé"}}
	case "echo":
		document, err := json.Marshal(request)
		check(err)
		return object{"warnings": []string{string(document)}}
	case "fail":
		log.Fatal("échec")
	}
	return object{}
}

func mutate(request object, probe any) object {
	if probe != "label" {
		return object{}
	}
	probes.AddLabel(request["object"].(object))
	return object{"object": request["object"], "warnings": []string{"étiqueté"}}
}

func convert(request object, _ any) object {
	request["object"].(object)["note"] = request["apiVersion"]
	return object{"object": request["object"]}
}

func query(request object, probe any) object {
	return object{"items": probes.Items(request["name"], request["namespace"], request["user"].(object)["username"], probe)}
}

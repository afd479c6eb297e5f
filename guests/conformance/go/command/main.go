// A plain WASI command: the request on stdin, the response on stdout and the hook's name as the argument.
package main

import (
	"encoding/json"
	"log"
	"os"
	"strings"

	"conformance/probes"
)

type object = map[string]any

type response struct {
	Children     []any `json:"children,omitzero"`
	Status       any   `json:"status,omitzero"`
	Requests     []any `json:"requests,omitzero"`
	Finalized    bool  `json:"finalized,omitzero"`
	DeleteParent bool  `json:"deleteParent,omitzero"`
}

func main() {
	log.SetFlags(0)
	decoder := json.NewDecoder(os.Stdin)
	decoder.UseNumber()
	if webhook := webhooks[os.Args[1]]; webhook != nil {
		var request object
		check(decoder.Decode(&request))
		check(json.NewEncoder(os.Stdout).Encode(webhook(request, request["config"].(object)["probe"])))
		return
	}

	var request struct {
		Parent, Config object
		Finalizing     bool
		Reason         string
		Replies        map[string]object
	}
	request.Replies = map[string]object{}
	check(decoder.Decode(&request))

	probe := request.Config["probe"]
	for probe == "flood" {
		log.Print(strings.Repeat("x", 1000))
	}
	if probe == "log" {
		log.Print("deux é")
	}
	children, status, err := probes.Run(probe, request.Parent)
	check(err)
	reply := response{Children: children, Status: status}
	if probe == "replies" {
		reply.Status = replies(request.Replies)
	}
	if probe == "requests" {
		reply.Requests = requests(probes.Text(request.Parent))
	}
	if os.Args[1] == "finalize" {
		reply = response{Status: object{"reason": request.Reason}, Finalized: request.Finalizing, DeleteParent: true}
	}
	check(json.NewEncoder(os.Stdout).Encode(reply))
}

func replies(given map[string]object) object {
	var created any
	if body, answered := given["create"]["body"].(string); answered {
		created = json.RawMessage(body)
	}
	return object{"replies": given, "created": created}
}

func requests(text string) []any {
	return []any{
		object{"name": "remove", "endpoint": "dns", "method": "DELETE", "path": "a", "accept": []int{404, 410}},
		object{"name": "create", "endpoint": "dns", "method": "PUT", "path": "clé", "json": object{text: []any{false, nil}}},
		object{
			"name":     "tag",
			"endpoint": "member",
			"method":   "POST",
			"path":     "",
			"query":    object{"name": []string{text, "b"}},
			"headers":  object{"X-Trace": "7"},
			"body":     text,
			"labels":   object{"pod": "web-0"},
		},
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

//! What `render` makes of its inputs.

use super::*;

const CRD_FILE: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.test.example.com}
spec:
  group: test.example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              x-kubernetes-validations:
                - {rule: self.colour != self.shade, message: they must differ}
                - {rule: self.colour.notInThisLibrary()}
              properties:
                colour: {type: string, enum: [red, dark]}
                shade: {type: string, default: dark}
";

fn with_spec(spec: &str) -> String {
    format!("apiVersion: test.example.com/v1\nkind: Widget\nmetadata: {{name: a}}\nspec:\n  {spec}\n")
}

#[test]
fn a_parent_is_defaulted_and_validated_by_its_crd() {
    let offline = app(COPY);
    offline.write("app/crd.yaml", CRD_FILE);
    let run = |spec| offline.run_with_input(["render", "app", "-f", "-", "-o", "json"], with_spec(spec));
    run("colour: red").fails(0, "warning: Widget: the CEL rule `self.colour.notInThisLibrary()` is not checked");
    assert_eq!(run("{colour: red, shade: null}").json()["items"][0]["data"], json!({"colour": "red", "shade": "dark"}));
    run("colour: blue").fails(2, "stdin:5: Widget default/a is invalid: spec.colour: \"blue\" is not one of");
    run("colour: dark").fails(2, "stdin:4: Widget default/a is invalid: spec: they must differ");
    run("color: red").fails(
        2,
        "stdin:5: Widget default/a is invalid: spec.color: the CRD has no such field; did you mean `colour`?",
    );
}

#[test]
fn a_crd_among_the_inputs_gives_a_kind_its_scope() {
    let offline = app("export const sync = ({parent}) =>
        ({children: [map('a', {home: String(parent.metadata.namespace)}, {namespace: 'default'})]})");
    let crd = yaml(&CRD_FILE.replace("Namespaced", "Cluster"));
    assert_eq!(items(&offline, &[WIDGET.object("a", "{}")], &[])[0]["data"]["home"], "default");
    assert_eq!(items(&offline, &[WIDGET.object("a", "{}"), crd], &[])[0]["data"]["home"], "undefined");
}

#[test]
fn files_folders_and_standard_input_are_read_in_order() {
    let offline = app(COPY);
    let widget = |name| WIDGET.object(name, "spec: {}").to_string();
    offline.write("in/2.JSON", widget("c"));
    offline.write("in/1.yml", widget("b"));
    offline.write("in/README.md", "not read");
    offline.write("app/sample.yaml", widget("d"));
    let list =
        offline.run_with_input(["render", "app", "-f", "in", "-", "-f", "app", "-o", "json"], widget("a")).json();
    let names: Vec<_> = list["items"].as_array().unwrap().iter().map(|item| &item["metadata"]["name"]).collect();
    assert_eq!(names, ["b", "c", "a", "d"]);
}

#[test]
fn bad_input_is_refused_with_its_place() {
    let offline = app(COPY);
    let (widget, run) = (with_spec("{}"), |text: &str| offline.run_with_input(["render", "app", "-f", "-"], text));
    run("").fails(2, "no parent (Widget.test.example.com/v1) is among the inputs: they hold no object");
    run(&widget.replace("/v1", "/v2")).fails(2, "they hold 1 Widget.test.example.com/v2");
    run(&format!("{widget}---\n{widget}")).fails(2, "stdin:7: Widget default/a is given twice, first at stdin:1");
    run(&widget.replace("name: a", "name: My_App")).fails(2, "stdin:3: \"My_App\" cannot be a name");
    run(&widget.replace("name: a", "name: 7")).fails(2, "stdin:3: 7 cannot be a name; put it in quotes");
    run(&widget.replace("name: a", "name: a, labels: {x: yes}")).fails(2, "stdin:3: metadata.labels.x:");
    offline.run(["render", "app", "-f", "absent.yaml"]).fails(2, "absent.yaml: No such file");
    offline.write("app/rule.yaml", format!("{RULE}namespaces: [other]"));
    run(&widget).fails(2, "the rule does not select Widget default/a");
}

#[test]
fn an_unmarked_object_is_the_only_parents_child_unless_the_rule_also_reads_its_kind() {
    let inputs = [
        WIDGET.object("a", "spec: {k: v}"),
        CONFIG_MAP.object("stale", "{}"),
        CONFIG_MAP.object("far", "metadata: {namespace: other}"),
        CONFIG_MAP.object("theirs", "metadata: {labels: {wasmcontroller.dev/managed-by: other}}"),
        SECRET.object("looked-up", "{}"),
    ];
    assert_eq!(plan(&app(COPY), &inputs, &[]), ["Widget default/a", "create ConfigMap a", "delete ConfigMap stale"]);
}

#[test]
fn among_several_parents_an_unmarked_object_goes_to_the_one_that_wants_it() {
    let parent = |name| WIDGET.object(name, "spec: {k: v}");
    let inputs = [parent("a"), parent("b"), CONFIG_MAP.object("b", "data: {k: v}"), CONFIG_MAP.object("c", "{}")];
    let expected = ["Widget default/a", "create ConfigMap a", "Widget default/b", "unchanged ConfigMap b"];
    assert_eq!(plan(&app(COPY), &inputs, &[]), expected);
}

#[test]
fn what_render_prints_can_be_fed_back_as_the_children() {
    let offline = app("export const sync = ({children}) => ({children: [{apiVersion: 'v1', kind: 'Secret',
        metadata: {name: 's'}, data: children['Secret.v1'].s?.data ?? {password: btoa(crypto.randomUUID())}}]})");
    let secret = items(&offline, &[WIDGET.object("a", "{}")], &["--seed", "1"]).remove(0);
    let inputs = [WIDGET.object("a", "{}"), secret.clone()];
    assert_eq!(items(&offline, &inputs, &["--seed", "2"]), [secret]);
    assert_eq!(plan(&offline, &inputs, &[]), ["Widget default/a", "unchanged Secret s"]);
}

#[test]
fn an_unmarked_object_from_a_cluster_is_a_strangers() {
    let inputs = [WIDGET.object("a", "spec: {}"), CONFIG_MAP.object("a", "metadata: {uid: real}")];
    render(&app(COPY), &inputs, &[]).fails(1, "ConfigMap default/a exists and is left alone");
}

#[test]
fn an_adopted_child_keeps_its_status_so_that_the_next_wave_goes_ahead() {
    let offline = app("export const sync = () => ({children: [
        {apiVersion: 'v1', kind: 'Pod', metadata: {name: 'db'}, spec: {hostname: 'new'}},
        map('next', {}, {annotations: {'wasmcontroller.dev/wave': '1'}})]})");
    let children = "children: [{apiVersion: v1, kind: Pod, adopt: true}, ";
    offline.write("app/rule.yaml", RULE.replace("children: [", children));
    let parent = yaml("{apiVersion: test.example.com/v1, kind: Widget, metadata: {name: a}}");
    let pod = yaml(
        "{apiVersion: v1, kind: Pod, metadata: {name: db, uid: from-a-cluster}, spec: {hostname: old},
          status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}}",
    );
    let plan = plan(&offline, &[parent, pod], &[]);
    assert!(plan.contains(&"claim Pod db".into()) && plan.contains(&"create ConfigMap next".into()), "{plan:#?}");
}

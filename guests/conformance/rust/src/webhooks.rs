use wasmcontroller_sdk::{
    AdmissionRequest, Context, ConvertRequest, ConvertResponse, HttpOptions, MutateResponse, QueryRequest,
    QueryResponse, Result, ValidateResponse, Value, json, reject,
};

use crate::refusal;

pub fn validate(request: AdmissionRequest, context: &Context) -> Result<ValidateResponse> {
    let response = ValidateResponse::new();
    Ok(match request.config["probe"].as_str().unwrap_or_default() {
        "refuse" => response.error("spec.size", "pair").error("", "refusé").warning("déconseillé"),
        "echo" => response.warning(json!(request).to_string()),
        "reads" => {
            let secret = context.cluster.get::<Value>("v1", "Secret", "clé", None)?;
            let answer = context.http.get("mirror", "a", HttpOptions::default())?;
            response.warning(json!(secret).to_string()).warning(answer.body)
        }
        "reject" => return Err(reject("refusé")),
        "fail" => Err(std::io::Error::other("échec"))?,
        _ => response,
    })
}

pub fn mutate(mut request: AdmissionRequest, _: &Context) -> Result<MutateResponse> {
    if request.config["probe"] != "label" {
        return Ok(MutateResponse::new());
    }
    request.object["metadata"]["labels"]["tier"] = "web".into();
    Ok(MutateResponse::new().object(request.object).warning("étiqueté"))
}

pub fn convert(mut request: ConvertRequest, context: &Context) -> Result<ConvertResponse> {
    request.object["note"] = match request.config["probe"].as_str() {
        Some("lookup") => refusal(context.cluster.get::<Value>("v1", "Secret", "a", None)).into(),
        _ => request.api_version.into(),
    };
    Ok(ConvertResponse::new(request.object))
}

pub fn query(request: QueryRequest, _: &Context) -> Result<QueryResponse> {
    let QueryRequest { name, namespace, user, config, .. } = request;
    let asked = json!({"name": name, "namespace": namespace, "user": user.username, "probe": config["probe"]});
    let item = |name| json!({"metadata": {"name": name, "namespace": "team"}, "asked": asked});
    Ok(QueryResponse::new(["b", "a"].map(item)))
}

//! The Jobs that speak to the server. Their SQL is constant and safe to run twice, and psql quotes its variables.

use wasmcontroller_sdk::{Value, json, sha256};

use crate::{Binding, Service};

const CLIENT: &str = "postgres:17.6-bookworm";

const GRANT: &str = r#"
\getenv login LOGIN
\getenv password PASSWORD
\getenv limit CONNECTION_LIMIT
SELECT format('CREATE ROLE %I', :'login') WHERE NOT EXISTS (SELECT FROM pg_roles WHERE rolname = :'login') \gexec
SELECT format('CREATE DATABASE %I OWNER %1$I', :'login')
  WHERE NOT EXISTS (SELECT FROM pg_database WHERE datname = :'login') \gexec
REVOKE ALL ON DATABASE :"login" FROM PUBLIC;
ALTER ROLE :"login" LOGIN PASSWORD :'password' CONNECTION LIMIT :limit;
"#;

const REVOKE: &str = r#"
\getenv login LOGIN
SELECT format('ALTER ROLE %I NOLOGIN PASSWORD NULL', rolname) FROM pg_roles WHERE rolname = :'login' \gexec
SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = :'login';
"#;

/// The host replaces this Job, and so runs it again, whenever anything in it changes.
pub fn grant(binding: &Binding, service: &Service, password: &str) -> Value {
    let env = vec![
        secret_variable("PASSWORD", &binding.name_in_service("login"), "password"),
        variable("CONNECTION_LIMIT", &binding.spec.connection_limit.to_string()),
    ];
    let mut job = job(binding, service, GRANT, env);
    job["metadata"] = binding.metadata_in(service, "grant", 1);
    job["metadata"]["annotations"]["bindings.example.com/password-sha256"] = json!(sha256(password));
    job
}

/// In the first wave, so that it is the last child to go: it is the record that the login is closed.
pub fn revoke(binding: &Binding, service: &Service) -> Value {
    let mut job = job(binding, service, REVOKE, Vec::new());
    job["metadata"] = binding.metadata_in(service, "revoke", -1);
    job
}

fn job(binding: &Binding, service: &Service, sql: &str, mut env: Vec<Value>) -> Value {
    env.extend([
        variable("SQL", sql),
        variable("LOGIN", &binding.login()),
        variable("PGHOST", &service.host),
        variable("PGDATABASE", "postgres"),
        secret_variable("PGUSER", &service.admin_secret, "username"),
        secret_variable("PGPASSWORD", &service.admin_secret, "password"),
    ]);
    let psql = json!({
        "name": "psql",
        "image": CLIENT,
        "command": ["sh", "-c", "printenv SQL | psql --set=ON_ERROR_STOP=1"],
        "env": env,
        "resources": {"requests": {"cpu": "10m", "memory": "32Mi"}},
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
    });
    let pod = json!({
        "restartPolicy": "Never",
        "automountServiceAccountToken": false,
        "securityContext": {"runAsNonRoot": true, "runAsUser": 999, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [psql],
    });
    json!({"apiVersion": "batch/v1", "kind": "Job", "spec": {"activeDeadlineSeconds": 900, "template": {"spec": pod}}})
}

fn variable(name: &str, value: &str) -> Value {
    json!({"name": name, "value": value})
}

fn secret_variable(name: &str, secret: &str, key: &str) -> Value {
    json!({"name": name, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}})
}

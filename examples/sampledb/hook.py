"""A SampleDB is a PostgreSQL server that is set up, backed up, upgraded, and dumped once more before it goes."""

import secrets

from wasmcontroller import Context, Object, Request, Response, condition, find_child, reject

# On the data's claim, so that it stays with the data even if the SampleDB's status is lost.
DATA_VERSION = "databases.example.com/data-version"

# The host starts each wave once those before it are ready, and deletes them in reverse.
STORAGE, SERVER, JOBS, SCHEDULE = range(4)

# The scripts are constants. What varies reaches them through the environment.
SET_UP = r"""
psql --set=ON_ERROR_STOP=1 <<'SQL'
\getenv password APP_PASSWORD
SELECT 'CREATE ROLE app LOGIN' WHERE NOT EXISTS (SELECT FROM pg_roles WHERE rolname = 'app') \gexec
SELECT 'CREATE DATABASE app OWNER app' WHERE NOT EXISTS (SELECT FROM pg_database WHERE datname = 'app') \gexec
ALTER ROLE app PASSWORD :'password';
REVOKE ALL ON DATABASE app FROM PUBLIC;
SQL
"""

BACK_UP = """
cd /backups
file=${FILE:-scheduled-$(date --utc +%Y%m%dT%H%M%SZ).sql.gz}
trap 'rm --force "$file.partial"' EXIT
pg_dumpall --no-role-passwords | gzip > "$file.partial"
sync "$file.partial"
mv "$file.partial" "$file"
sync .
find . -maxdepth 1 -name 'scheduled-*.sql.gz' | sort | head --lines="-$KEEP" | xargs --no-run-if-empty rm
"""

# An image has one version's programs, so the old one dumps and the new one restores. The old folder stays.
DUMP = """
chmod 700 "$PGDATA"
pg_ctl start --timeout=3600 --options='-c listen_addresses='
pg_dumpall | gzip > /data/upgrade.sql.gz
pg_ctl stop --timeout=3600
"""

RESTORE = """
rm --recursive --force "$PGDATA"
initdb
cp "$OLD_PGDATA"/{pg_hba.conf,postgresql.auto.conf} "$PGDATA"
pg_ctl start --options='-c listen_addresses='
gunzip < /data/upgrade.sql.gz | sed '0,/^CREATE ROLE postgres;$/{//d}' | psql --quiet --set=ON_ERROR_STOP=1
vacuumdb --all --analyze-only
pg_ctl stop --timeout=3600
rm /data/upgrade.sql.gz
"""

# The Pod of an abandoned upgrade may still be stopping when the server starts again.
WITH_LOCK = ["flock", "--no-fork", "/data/lock"]


def sync(request: Request, _context: Context) -> Response:
    db = Database(request)
    wanted: int = db.spec["version"]
    if wanted < db.version:
        reject(f"the data is in version {db.version}, and cannot go back to {wanted}")

    response: Response = {}
    if wanted > db.version and db.has_completed(f"upgrade-{wanted}"):
        message = f"the data went from version {db.version} to {wanted}"
        response["events"] = [{"type": "Normal", "reason": "Upgraded", "message": message}]
        db.version = wanted

    # The set-up Job needs the server, so an upgrade does not start ahead of it.
    may_upgrade = db.has_completed("set-up") or db.child("Job", f"upgrade-{wanted}") is not None
    upgrading = wanted > db.version and may_upgrade
    jobs = [db.set_up(), db.upgrade(wanted)] if upgrading else [db.set_up()]
    response["children"] = [*db.storage(), *db.server(running=not upgrading), *jobs, db.backups()]
    last_backup = (db.child("CronJob", "backup") or {}).get("status", {}).get("lastSuccessfulTime")
    response["status"] = {"version": db.version, "lastBackupTime": last_backup}
    return response


def finalize(request: Request, _context: Context) -> Response:
    db = Database(request)
    file = f"final-{request['parent']['metadata']['uid']}.sql.gz"
    # The Job is deleted before the data is, so the status has to remember it.
    if db.has_completed("snapshot") or request["parent"].get("status", {}).get("finalSnapshot") == file:
        return {"status": {"finalSnapshot": file}, "finalized": True}

    claim = db.child("PersistentVolumeClaim", "data")
    if claim is None or "deletionTimestamp" in claim["metadata"] or not db.spec["backups"]["finalSnapshot"]:
        return {"finalized": True}
    snapshot = db.manifest("batch/v1", "Job", "snapshot", JOBS, spec=db.backup_job(FILE=file))
    return {"children": [*db.storage(), *db.server(running=True), snapshot]}


class Database:
    """One SampleDB's children."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.name: str = request["parent"]["metadata"]["name"]
        self.spec: Object = request["parent"]["spec"]
        self.host = f"{self.name}.{request['parent']['metadata']['namespace']}.svc"
        claim = self.child("PersistentVolumeClaim", "data")
        annotations = claim["metadata"]["annotations"] if claim else {}
        self.version = int(annotations.get(DATA_VERSION, self.spec["version"]))

    def child(self, kind: str, suffix: str) -> Object | None:
        return find_child(self.request, kind, f"{self.name}-{suffix}")

    def has_completed(self, job: str) -> bool:
        return (condition(self.child("Job", job), "Complete") or {}).get("status") == "True"

    def storage(self) -> list[Object]:
        data, backups = self.claim("data", self.spec["storage"]), self.claim("backups", self.spec["backups"]["storage"])
        data["metadata"]["annotations"][DATA_VERSION] = str(self.version)
        backups["metadata"]["annotations"]["wasmcontroller.dev/deletion"] = "Never"
        return [data, backups, self.login("admin", "postgres"), self.login("app", "app")]

    def claim(self, suffix: str, size: str) -> Object:
        spec = {
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": self.spec.get("storageClassName"),
            "resources": {"requests": {"storage": size}},
        }
        return self.manifest("v1", "PersistentVolumeClaim", suffix, STORAGE, spec=spec)

    def login(self, suffix: str, user: str) -> Object:
        # The rule's `setOnce` keeps the first password.
        data = {"host": self.host, "database": user, "username": user, "password": secrets.token_hex(24)}
        return self.manifest("v1", "Secret", suffix, STORAGE, stringData=data)

    def server(self, running: bool) -> list[Object]:
        command = [*WITH_LOCK, "docker-entrypoint.sh", "postgres"]
        container = self.container("postgres", self.version, command, PGDATA=f"/data/{self.version}")
        container["env"].append(self.password("POSTGRES_PASSWORD", "admin"))
        container["ports"] = [{"name": "postgres", "containerPort": 5432}]
        # Over TCP, because the image's first start runs a temporary server on the socket alone.
        container["readinessProbe"] = {"exec": {"command": ["pg_isready", "--host=127.0.0.1"]}, "timeoutSeconds": 5}
        labels = self.labels("server")
        stateful_set = {
            "replicas": 1 if running else 0,
            "serviceName": self.name,
            "selector": {"matchLabels": labels},
            "template": self.pod("server", "data", [container], restartPolicy="Always"),
        }
        service = {"clusterIP": "None", "selector": labels, "ports": [{"name": "postgres", "port": 5432}]}
        return [
            self.manifest("v1", "Service", "", SERVER, spec=service),
            self.manifest("apps/v1", "StatefulSet", "", SERVER, spec=stateful_set),
        ]

    def set_up(self) -> Object:
        container = self.client("set-up", SET_UP)
        container["env"].append(self.password("APP_PASSWORD", "app"))
        return self.manifest(
            "batch/v1", "Job", "set-up", JOBS, spec={"template": self.pod("set-up", None, [container])}
        )

    def upgrade(self, to: int) -> Object:
        old, new = f"/data/{self.version}", f"/data/{to}"
        dump = self.container("dump", self.version, [*WITH_LOCK, *bash(DUMP)], PGDATA=old)
        restore = self.container("restore", to, [*WITH_LOCK, *bash(RESTORE)], PGDATA=new, OLD_PGDATA=old)
        spec = {"backoffLimit": 1, "template": self.pod("upgrade", "data", [dump, restore])}
        return self.manifest("batch/v1", "Job", f"upgrade-{to}", JOBS, spec=spec)

    def backups(self) -> Object:
        spec = {
            "schedule": self.spec["backups"]["schedule"],
            "timeZone": "Etc/UTC",
            "concurrencyPolicy": "Forbid",
            "jobTemplate": {"spec": self.backup_job()},
        }
        return self.manifest("batch/v1", "CronJob", "backup", SCHEDULE, spec=spec)

    def backup_job(self, **env: str) -> Object:
        container = self.client("backup", BACK_UP, KEEP=str(self.spec["backups"]["keep"]), **env)
        return {"template": self.pod("backup", "backups", [container])}

    def client(self, name: str, script: str, **env: str) -> Object:
        container = self.container(name, self.version, bash(script), PGHOST=self.host, PGUSER="postgres", **env)
        container["env"].append(self.password("PGPASSWORD", "admin"))
        return container

    def password(self, variable: str, login: str) -> Object:
        return {"name": variable, "valueFrom": {"secretKeyRef": {"name": f"{self.name}-{login}", "key": "password"}}}

    def container(self, name: str, version: int, command: list[str], **env: str) -> Object:
        image = self.request["config"]["images"].get(str(version))
        return {
            "name": name,
            "image": image or reject(f"the rule's config has no image for version {version}"),
            "command": command,
            "env": [{"name": key, "value": value} for key, value in env.items()],
            "resources": {"requests": {"cpu": "100m", "memory": "256Mi"}},
            "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        }

    def pod(self, component: str, volume: str | None, steps: list[Object], **fields: object) -> Object:
        """A Pod that runs its containers one after another, with a claim mounted at /data or /backups."""
        if volume:
            steps = [{**step, "volumeMounts": [{"name": volume, "mountPath": f"/{volume}"}]} for step in steps]
            fields["volumes"] = [{"name": volume, "persistentVolumeClaim": {"claimName": f"{self.name}-{volume}"}}]
        security = {
            "runAsNonRoot": True,
            "runAsUser": 999,
            "runAsGroup": 999,
            "fsGroup": 999,
            "fsGroupChangePolicy": "OnRootMismatch",
            "seccompProfile": {"type": "RuntimeDefault"},
        }
        spec = {
            "restartPolicy": "Never",
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "securityContext": security,
            "initContainers": steps[:-1] or None,
            "containers": steps[-1:],
        }
        return {"metadata": {"labels": self.labels(component)}, "spec": spec | fields}

    def labels(self, component: str) -> dict[str, str]:
        return {
            "app.kubernetes.io/name": "sampledb",
            "app.kubernetes.io/instance": self.name,
            "app.kubernetes.io/component": component,
        }

    def manifest(self, api_version: str, kind: str, suffix: str, wave: int, **fields: Object) -> Object:
        name = f"{self.name}-{suffix}" if suffix else self.name
        metadata = {"name": name, "annotations": {"wasmcontroller.dev/wave": str(wave)}}
        return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def bash(script: str) -> list[str]:
    return ["bash", "-euo", "pipefail", "-c", script]

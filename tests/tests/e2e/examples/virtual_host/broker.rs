//! A real RabbitMQ on loopback, which the tests share. It ends with the process of the tests.

use std::{
    collections::BTreeSet,
    env,
    fs::{self, File},
    net::{SocketAddr, TcpStream},
    path::Path,
    process::{Child, Command},
    sync::LazyLock,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use wasmcontroller_control_plane::{ProcessGroup, cache_dir, free_address, tools};
use wasmcontroller_tests::{Reply, Value, eventually};

use crate::examples::loopback;

pub static BROKER: LazyLock<Broker> = LazyLock::new(Broker::start);

pub struct Broker {
    pub amqp: SocketAddr,
    pub management: SocketAddr,
    /// The base64 of the administrator's USER:PASSWORD.
    pub admin_login: String,
    _processes: ProcessGroup,
}

impl Broker {
    fn start() -> Self {
        let server = tools::RABBITMQ.program(&cache_dir().unwrap(), "rabbitmq-server").unwrap();
        let processes = ProcessGroup::new().unwrap();
        let dir = processes.dir().to_owned();
        let [amqp, management, distribution, epmd] = free_addresses();
        let password = format!("admin-{:032x}", fastrand::u128(..));
        let config = format!(
            "listeners.tcp.1 = {amqp}\nmanagement.tcp.ip = {}\nmanagement.tcp.port = {}\n\
             default_user = admin\ndefault_pass = {password}\n",
            management.ip(),
            management.port()
        );
        fs::write(dir.join("rabbitmq.conf"), config).unwrap();
        fs::write(dir.join("enabled_plugins"), "[rabbitmq_management].").unwrap();

        // Erlang would start its port mapper as a daemon, which would leave the process group and outlive the tests.
        let mut mapper = Command::new(server.with_file_name("epmd"));
        mapper.env_clear().args(["-address", "127.0.0.1", "-port", &epmd.port().to_string()]);
        #[expect(clippy::zombie_processes, reason = "it runs until its process group ends with the tests")]
        processes.spawn(&mut mapper).unwrap();
        eventually("epmd to listen", || TcpStream::connect(epmd), Result::is_ok).unwrap();
        let mut node = processes.spawn(&mut node_command(&server, &dir, epmd, distribution)).unwrap();
        wait_until_up(&mut node, &dir);

        let admin_login = BASE64_STANDARD.encode(format!("admin:{password}"));
        Self { amqp, management, admin_login, _processes: processes }
    }

    /// A call of the management API by the administrator. `Value::Null` is no body.
    #[track_caller]
    pub fn call(&self, method: &str, path: &str, body: Value) -> Reply {
        let authorization = format!("Basic {}", self.admin_login);
        let body = if body.is_null() { String::new() } else { body.to_string() };
        loopback::request(self.management, method, &format!("/api/{path}"), &[("Authorization", &authorization)], &body)
            .unwrap()
    }
}

fn wait_until_up(node: &mut Child, dir: &Path) {
    let log = || {
        let log = fs::read_to_string(dir.join("output")).unwrap();
        assert!(node.try_wait().unwrap().is_none(), "RabbitMQ has stopped:\n{log}");
        log
    };
    eventually("RabbitMQ to start", log, |log| log.contains("Server startup complete"));
}

fn node_command(server: &Path, dir: &Path, epmd: SocketAddr, distribution: SocketAddr) -> Command {
    let inherited = env::var_os("PATH").unwrap();
    let folders = [server.parent().unwrap().to_owned()].into_iter().chain(env::split_paths(&inherited));
    let output = File::create(dir.join("output")).unwrap();
    let mut command = Command::new(server);
    command.env_clear().stdout(output.try_clone().unwrap()).stderr(output);
    command.env("PATH", env::join_paths(folders).unwrap()).env("HOME", dir).env("LANG", "C.UTF-8");
    command.env("ERL_EPMD_PORT", epmd.port().to_string()).env("ERL_EPMD_ADDRESS", "127.0.0.1");
    command.env("ERL_AFLAGS", "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}");
    // One scheduler that does not spin leaves the CPU to the other tests.
    command.env("RABBITMQ_SERVER_ERL_ARGS", "+S 1 +sbwt none +sbwtdcpu none +sbwtdio none");
    command.env("RABBITMQ_NODENAME", "rabbit@localhost").env("RABBITMQ_DIST_PORT", distribution.port().to_string());
    command.env("RABBITMQ_CONFIG_FILE", dir.join("rabbitmq.conf"));
    command.env("RABBITMQ_ENABLED_PLUGINS_FILE", dir.join("enabled_plugins"));
    command.env("RABBITMQ_MNESIA_BASE", dir.join("data")).env("RABBITMQ_LOG_BASE", dir).env("RABBITMQ_LOGS", "-");
    command
}

fn free_addresses<const COUNT: usize>() -> [SocketAddr; COUNT] {
    let mut distinct = BTreeSet::new();
    while distinct.len() < COUNT {
        distinct.insert(free_address().unwrap());
    }
    Vec::from_iter(distinct).try_into().unwrap()
}

"""HDFS, and YARN with two node managers: Hadoop's own test clusters, in one JVM."""

import os
from pathlib import Path

from py4j.java_gateway import GatewayParameters, JavaGateway, launch_gateway

from scripts.platforms.packages import MINICLUSTER, SPARK_JARS, class_path
from scripts.standalone import descendants, kill

NODES = 2
SETTINGS = {
    "dfs.replication": "1",
    "yarn.minicluster.yarn.nodemanager.resource.memory-mb": "12288",  # promised, and never used
    "yarn.nodemanager.resource.cpu-vcores": "16",
    "yarn.nodemanager.disk-health-checker.enable": "false",
    "yarn.nodemanager.pmem-check-enabled": "false",
    "yarn.nodemanager.vmem-check-enabled": "false",
    "yarn.nodemanager.env-whitelist": "JAVA_HOME,PATH,SPARK_LOCAL_IP",
    "yarn.nodemanager.admin-env": "JDK_JAVA_OPTIONS=-XX:TieredStopAtLevel=1",  # they live briefly
    "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": "200",
    "yarn.scheduler.maximum-allocation-mb": "12288",
    "yarn.scheduler.capacity.maximum-am-resource-percent": "1",
    "yarn.scheduler.capacity.root.queues": "default",
    "yarn.scheduler.capacity.root.default.capacity": "100",
    "yarn.resourcemanager.bind-host": "127.0.0.1",
    "yarn.nodemanager.bind-host": "127.0.0.1",
}


class Hadoop:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        (folder / "conf").mkdir(parents=True)
        self._log = (folder / "log").open("w")
        jars = set(SPARK_JARS.glob("*.jar")) - set(SPARK_JARS.glob("hadoop-yarn-*"))
        port, self._process = launch_gateway(
            jarpath=str(next(SPARK_JARS.glob("py4j-*.jar"))),
            classpath=os.pathsep.join([class_path(MINICLUSTER), *sorted(map(str, jars))]),
            javaopts=[
                "-Xmx1g",
                "-XX:TieredStopAtLevel=1",
                "-Djdk.lang.Process.launchMechanism=VFORK",
                "--add-opens=java.base/java.lang=ALL-UNNAMED",
            ],
            die_on_exit=True,
            redirect_stdout=self._log,
            redirect_stderr=self._log,
            return_proc=True,
            cwd=folder,
        )
        self._gateway = JavaGateway(gateway_parameters=GatewayParameters(port=port))
        java = self._gateway.jvm
        hadoop = java.org.apache.hadoop
        settings = hadoop.yarn.conf.YarnConfiguration()
        for name, value in (SETTINGS | {"hadoop.tmp.dir": str(folder)}).items():
            settings.set(name, value)
        hdfs = hadoop.hdfs.MiniDFSCluster.Builder(settings, java.java.io.File(f"{folder}/hdfs"))
        self._hdfs = hdfs.build()
        self.url = self._hdfs.getURI().toString()
        self._yarn = hadoop.yarn.server.MiniYARNCluster("yarn", NODES, 1, 1)
        self._yarn.init(settings)
        self._yarn.start()
        assert self._yarn.waitForNodeManagersToConnect(60_000)
        site = java.java.io.FileOutputStream(f"{folder}/conf/yarn-site.xml")
        clients = hadoop.conf.Configuration(self._yarn.getConfig())
        clients.unset("net.topology.node.switch.mapping.impl")  # a class of the test clusters
        clients.writeXml(site)
        site.close()
        (folder / "conf" / "core-site.xml").symlink_to("yarn-site.xml")
        self.environment = {"HADOOP_CONF_DIR": str(folder / "conf")}

    def last_application(self) -> tuple[str, int]:
        """YARN's final status for it, and its number of attempts."""
        applications = self._yarn.getResourceManager().getRMContext().getRMApps()
        last = max(applications.values(), key=lambda each: each.getApplicationId().getId())
        return last.getFinalApplicationStatus().toString(), last.getAppAttempts().size()

    def containers(self) -> dict[int, str]:
        """The command line of each process that the node managers run."""
        return descendants(self._process.pid)

    def close(self) -> None:
        self._gateway.shutdown()
        kill([*self.containers(), self._process.pid])
        self._process.wait()
        self._log.close()

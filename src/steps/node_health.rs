//! Notices a kubelet or a static pod that keeps exiting, while there is no API to ask.

use super::Cx;
use crate::{
    error::{Error, Result},
    lab::Name,
    process::last_lines,
};
use std::time::Duration;

/// The kubelet keeps a log for each start of a container, named by its number. Exits with 3 if something is wrong.
const INSPECT: &str = r#"
if [ "$(systemctl show kubelet --property NRestarts --value)" -ge $((5 + $0)) ]; then
  echo "the kubelet"; journalctl --unit kubelet --no-pager --lines 30 --output cat; exit 3
fi
for program in etcd kube-apiserver kube-controller-manager kube-scheduler; do
  for log in $(find /var/log/pods -path "*/$program/*.log" ! -name '[01].log' -newer /proc/1 -size +0 2>/dev/null | sort -r | head -n 1); do
    if [ "$(find "${log%/*}" -name '*.log' -newer /proc/1 | wc -l)" -ge 2 ] && ! grep -qx "$(printf %.15s "$program")" /proc/[0-9]*/comm 2>/dev/null; then
      echo "$program"; { grep -iE '^(\S+ stderr F )?(error|flag provided|invalid)' "$log" || tail -n 15 "$log"; } | head -n 15; exit 3
    fi
  done
done"#;

/// Runs `work`, and gives up on it as soon as one of the nodes shows why it cannot succeed.
pub async fn watching<T>(cx: &Cx, nodes: &[Name], work: impl Future<Output = Result<T>>) -> Result<T> {
    let watch = async {
        loop {
            tokio::time::sleep(Duration::from_secs(4)).await;
            for node in nodes {
                // The count of a kubelet that has been up for long says little about now.
                let allowance = if cx.found.get(&**node).is_some_and(|it| it.is_running()) { "20" } else { "0" };
                if let Some(output) =
                    cx.engine()?.run(node, &["sh", "-c", INSPECT, allowance]).await.ok().filter(|it| it.code == 3)
                {
                    let text = output.text();
                    let (program, log) = text.split_once('\n').unwrap_or((&text, ""));
                    return Err(
                        Error::failed(format!("{program} on `{node}` keeps exiting")).detail(last_lines(log, 15))
                    );
                }
            }
        }
    };
    tokio::select! { result = work => result, failure = watch => failure }
}

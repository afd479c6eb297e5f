# Makes the member at PEER_URL join or leave, as ACTION says. It looks before each step, so it can be run again.
# A member joins as a learner, which has no vote: one that never starts cannot cost the quorum.

step() {
  members=$(etcdctl member list) || return
  # A line is: ID, status, name, peer URL, client URL, whether it is a learner.
  entry=$(echo "$members" | /tools/busybox grep -F ", $PEER_URL,")
  case "$ACTION:$entry" in
    join:*", false" | leave:) exit 0 ;;
    join:) etcdctl member add "$MEMBER" --learner --peer-urls="$PEER_URL" ;;
    join:*) etcdctl member promote "${entry%%,*}" ;;
    leave:*) etcdctl member remove "${entry%%,*}" ;;
  esac
}

# etcd refuses a change that comes too soon after another, and a promotion until the learner has caught up.
while true; do
  step
  /tools/busybox sleep 2
done

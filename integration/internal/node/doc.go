// Package node runs real Kubernetes nodes in containers, for tests.
//
// A node is a Debian system under systemd-nspawn with systemd, logind,
// containerd and a kubelet. It runs real pods, and a power-off inside it ends
// the container and nothing else. It needs Linux, root, debootstrap,
// systemd-nspawn, iproute2 and micromamba.
//
//	lab := node.Start(t, node.Options{Images: []node.Image{myImage}})
//	lab.Apply(t, manifest)
//	n := lab.Nodes[0]
//	n.Must(t, "systemctl", "poweroff")
//	n.WaitOff(t)
//	n.Boot(t)
//
// The nodes of a [Lab] share a bridge in a network namespace that has no way
// out, so any number of labs can run at once with the same addresses. A test
// reaches in with [Lab.Dial], and lets nodes reach one of its own loopback
// servers with [Lab.Forward].
//
// The root file system is built once and kept in the user's cache folder. A
// node's disk is an overlay on it, and lasts across boots until the test ends.
package node

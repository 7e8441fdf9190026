# An agent on every Linux node. It needs the Secret darter-agent, and an image of your own. See docs/metrics.md.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: darter-agent
  labels:
    app.kubernetes.io/name: darter-agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: darter-agent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: darter-agent
    spec:
      hostNetwork: true # the node's own addresses are what is checked
      automountServiceAccountToken: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
          effect: NoSchedule
      containers:
        - name: agent
          image: darter # with darter in its PATH, and rdma-core
          command: ["darter", "agent", "--listen", ":7473", "--sysfs", "/host/sys", "--secret-file", "/etc/darter/secret"]
          ports:
            - {name: api, containerPort: 7473}
            - {name: probes, containerPort: 7472}
          readinessProbe:
            httpGet: {path: /healthz, port: api}
          resources:
            requests: {cpu: 10m, memory: 64Mi}
          securityContext:
            # For /dev/infiniband. With an RDMA device plugin, ask for its resource instead.
            privileged: true
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: sys, mountPath: /host/sys, readOnly: true}
            - {name: proc, mountPath: /host/proc, readOnly: true}
            - {name: secret, mountPath: /etc/darter, readOnly: true}
      volumes:
        - name: sys
          hostPath: {path: /sys}
        - name: proc
          hostPath: {path: /proc}
        - name: secret
          secret: {secretName: darter-agent, defaultMode: 0400}

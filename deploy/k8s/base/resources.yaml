# Generated from the chart by `make manifests`. Change it in a kustomization, not here.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: pronk-learner
  labels:
    app.kubernetes.io/name: pronk
    app.kubernetes.io/instance: pronk
    app.kubernetes.io/component: learner
    app.kubernetes.io/version: 0.2.0
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: pronk
      app.kubernetes.io/instance: pronk
      app.kubernetes.io/component: learner
  policyTypes:
  - Ingress
  ingress:
  - ports:
    - port: grpc
    from:
    - podSelector:
        matchLabels:
          app.kubernetes.io/name: pronk
          app.kubernetes.io/instance: pronk
  - ports:
    - port: metrics
    from:
    - namespaceSelector: {}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: pronk-actors
  labels:
    app.kubernetes.io/name: pronk
    app.kubernetes.io/instance: pronk
    app.kubernetes.io/component: actors
    app.kubernetes.io/version: 0.2.0
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: pronk
      app.kubernetes.io/instance: pronk
      app.kubernetes.io/component: actors
  policyTypes:
  - Ingress
  ingress:
  - ports:
    - port: metrics
    from:
    - namespaceSelector: {}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: pronk-weights
  labels:
    app.kubernetes.io/name: pronk
    app.kubernetes.io/instance: pronk
    app.kubernetes.io/component: weights
    app.kubernetes.io/version: 0.2.0
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: pronk
      app.kubernetes.io/instance: pronk
      app.kubernetes.io/component: weights
  policyTypes:
  - Ingress
  ingress:
  - ports:
    - port: grpc
    from:
    - podSelector:
        matchLabels:
          app.kubernetes.io/name: pronk
          app.kubernetes.io/instance: pronk
  - ports:
    - port: metrics
    from:
    - namespaceSelector: {}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: pronk-learner
  labels:
    app.kubernetes.io/name: pronk
    app.kubernetes.io/instance: pronk
    app.kubernetes.io/component: learner
    app.kubernetes.io/version: 0.2.0
spec:
  minAvailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: pronk
      app.kubernetes.io/instance: pronk
    matchExpressions:
    - key: app.kubernetes.io/component
      operator: In
      values:
      - learner
      - followers
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: pronk-claim
  labels:
    app.kubernetes.io/name: pronk
    app.kubernetes.io/instance: pronk
    app.kubernetes.io/component: claim
    app.kubernetes.io/version: 0.2.0
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: pronk-expirer
  labels:
    app.kubernetes.io/name: pronk
    app.kubernetes.io/instance: pronk
    app.kubernetes.io/component: expirer
    app.kubernetes.io/version: 0.2.0
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: pronk-learner
  labels:
    app.kubernetes.io/name: pronk
    app.kubernetes.io/instance: pronk
    app.kubernetes.io/component: learner
    app.kubernetes.io/version: 0.2.0
automountServiceAccountToken: false
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: pronk-actors
  labels:
    app.kubernetes.io/name: pronk
    app.kubernetes.io/instance: pronk
    app.kubernetes.io/component: actors
    app.kubernetes.io/version: 0.2.0
automountServiceAccountToken: false
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: pronk-weights
  labels:
    app.kubernetes.io/name: pronk
    app.kubernetes.io/instance: pronk
    app.kubernetes.io/component: weights
    app.kubernetes.io/version: 0.2.0
automountServiceAccountToken: false
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: pronk-sweeper
  labels:
    app.kubernetes.io/name: pronk
    app.kubernetes.io/instance: pronk
    app.kubernetes.io/component: sweeper
    app.kubernetes.io/version: 0.2.0
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: pronk-token
  labels:
    app.kubernetes.io/name: pronk
    app.kubernetes.io/instance: pronk
    app.kubernetes.io/component: token
    app.kubernetes.io/version: 0.2.0
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: pronk-record
  labels:
    app.kubernetes.io/name: pronk
    app.kubernetes.io/instance: pronk
    app.kubernetes.io/component: record
    app.kubernetes.io/version: 0.2.0
data:
  what: ''
  submitter: ''
  runDir: /runs/pronk
  reader: '{"apiVersion":"v1","kind":"Pod","metadata":{"generateName":"pronk-reader-","labels":{"app.kubernetes.io/component":"reader","app.kubernetes.io/instance":"pronk","app.kubernetes.io/name":"pronk"}},"spec":{"affinity":{"podAffinity":{"preferredDuringSchedulingIgnoredDuringExecution":[{"podAffinityTerm":{"labelSelector":{"matchLabels":{"app.kubernetes.io/component":"learner","app.kubernetes.io/instance":"pronk","app.kubernetes.io/name":"pronk"}},"topologyKey":"kubernetes.io/hostname"},"weight":100}]}},"automountServiceAccountToken":false,"containers":[{"command":["sleep","3600"],"image":"pronk-weights:0.2.0","imagePullPolicy":"IfNotPresent","name":"reader","resources":{"limits":{"cpu":"500m","memory":"256Mi"},"requests":{"cpu":"10m","memory":"48Mi"}},"securityContext":{"allowPrivilegeEscalation":false,"capabilities":{"drop":["ALL"]},"readOnlyRootFilesystem":true},"volumeMounts":[{"mountPath":"/runs","name":"runs","readOnly":true}]}],"enableServiceLinks":false,"imagePullSecrets":[],"restartPolicy":"Never","securityContext":{"fsGroup":10001,"fsGroupChangePolicy":"OnRootMismatch","runAsGroup":10001,"runAsNonRoot":true,"runAsUser":10001,"seccompProfile":{"type":"RuntimeDefault"}},"terminationGracePeriodSeconds":0,"tolerations":[{"effect":"NoSchedule","operator":"Exists"}],"volumes":[{"name":"runs","persistentVolumeClaim":{"claimName":"pronk-run"}}]}}'
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: pronk-claim
  labels:
    app.kubernetes.io/name: pronk
    app.kubernetes.io/instance: pronk
    app.kubernetes.io/component: claim
    app.kubernetes.io/version: 0.2.0
rules:
- apiGroups:
  - ''
  resources:
  - persistentvolumeclaims
  verbs:
  - create
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: pronk-expirer
  labels:
    app.kubernetes.io/name: pronk
    app.kubernetes.io/instance: pronk
    app.kubernetes.io/component: expirer
    app.kubernetes.io/version: 0.2.0
rules:
- apiGroups:
  - batch
  resourceNames:
  - pronk-learner
  resources:
  - jobs
  verbs:
  - get
- apiGroups:
  - ''
  resourceNames:
  - pronk-record
  resources:
  - configmaps
  verbs:
  - get
- apiGroups:
  - apps
  resourceNames:
  - pronk-actors
  - pronk-weights
  resources:
  - deployments
  verbs:
  - delete
- apiGroups:
  - ''
  resourceNames:
  - pronk-actors
  - pronk-learner
  - pronk-packages
  - pronk-weights
  resources:
  - services
  verbs:
  - delete
- apiGroups:
  - batch
  resourceNames:
  - pronk-expiry
  resources:
  - cronjobs
  verbs:
  - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: pronk-sweeper
  labels:
    app.kubernetes.io/name: pronk
    app.kubernetes.io/instance: pronk
    app.kubernetes.io/component: sweeper
    app.kubernetes.io/version: 0.2.0
rules:
- apiGroups:
  - batch
  resourceNames:
  - pronk-learner
  resources:
  - jobs
  verbs:
  - get
  - patch
- apiGroups:
  - apps
  resourceNames:
  - pronk-actors
  - pronk-weights
  resources:
  - deployments
  verbs:
  - get
- apiGroups:
  - apps
  resourceNames:
  - pronk-actors
  - pronk-weights
  resources:
  - deployments/scale
  verbs:
  - patch
- apiGroups:
  - ''
  resourceNames:
  - pronk-record
  resources:
  - configmaps
  verbs:
  - get
  - patch
- apiGroups:
  - ''
  resources:
  - pods
  verbs:
  - list
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: pronk-token
  labels:
    app.kubernetes.io/name: pronk
    app.kubernetes.io/instance: pronk
    app.kubernetes.io/component: token
    app.kubernetes.io/version: 0.2.0
rules:
- apiGroups:
  - ''
  resources:
  - secrets
  verbs:
  - create
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: pronk-claim
  labels:
    app.kubernetes.io/name: pronk
    app.kubernetes.io/instance: pronk
    app.kubernetes.io/component: claim
    app.kubernetes.io/version: 0.2.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: pronk-claim
subjects:
- kind: ServiceAccount
  name: pronk-claim
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: pronk-expirer
  labels:
    app.kubernetes.io/name: pronk
    app.kubernetes.io/instance: pronk
    app.kubernetes.io/component: expirer
    app.kubernetes.io/version: 0.2.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: pronk-expirer
subjects:
- kind: ServiceAccount
  name: pronk-expirer
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: pronk-sweeper
  labels:
    app.kubernetes.io/name: pronk
    app.kubernetes.io/instance: pronk
    app.kubernetes.io/component: sweeper
    app.kubernetes.io/version: 0.2.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: pronk-sweeper
subjects:
- kind: ServiceAccount
  name: pronk-sweeper
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: pronk-token
  labels:
    app.kubernetes.io/name: pronk
    app.kubernetes.io/instance: pronk
    app.kubernetes.io/component: token
    app.kubernetes.io/version: 0.2.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: pronk-token
subjects:
- kind: ServiceAccount
  name: pronk-token
---
apiVersion: v1
kind: Service
metadata:
  name: pronk-learner
  labels:
    app.kubernetes.io/name: pronk
    app.kubernetes.io/instance: pronk
    app.kubernetes.io/component: learner
    app.kubernetes.io/version: 0.2.0
spec:
  selector:
    app.kubernetes.io/name: pronk
    app.kubernetes.io/instance: pronk
    app.kubernetes.io/component: learner
  ports:
  - name: grpc
    port: 50051
    targetPort: grpc
---
apiVersion: v1
kind: Service
metadata:
  name: pronk-weights
  labels:
    app.kubernetes.io/name: pronk
    app.kubernetes.io/instance: pronk
    app.kubernetes.io/component: weights
    app.kubernetes.io/version: 0.2.0
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: pronk
    app.kubernetes.io/instance: pronk
    app.kubernetes.io/component: weights
  ports:
  - name: grpc
    port: 50052
    targetPort: grpc
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: pronk-actors
  labels:
    app.kubernetes.io/name: pronk
    app.kubernetes.io/instance: pronk
    app.kubernetes.io/component: actors
    app.kubernetes.io/version: 0.2.0
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: pronk
      app.kubernetes.io/instance: pronk
      app.kubernetes.io/component: actors
  template:
    metadata:
      labels:
        app.kubernetes.io/name: pronk
        app.kubernetes.io/instance: pronk
        app.kubernetes.io/component: actors
        run: pronk
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict: 'true'
        prometheus.io/port: '9090'
        prometheus.io/scrape: 'true'
    spec:
      serviceAccountName: pronk-actors
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        runAsGroup: 10001
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile:
          type: RuntimeDefault
      tolerations:
      - effect: NoExecute
        key: node.kubernetes.io/not-ready
        operator: Exists
        tolerationSeconds: 60
      - effect: NoExecute
        key: node.kubernetes.io/unreachable
        operator: Exists
        tolerationSeconds: 60
      containers:
      - name: actors
        image: pronk-actor:0.2.0
        imagePullPolicy: IfNotPresent
        env:
        - name: PRONK_LEARNER
          value: pronk-learner:50051
        - name: PRONK_STAY
          value: 'true'
        - name: PRONK_LOG_FORMAT
          value: text
        - name: PRONK_THREADS
          valueFrom:
            resourceFieldRef:
              resource: requests.cpu
        - name: PRONK_TOKEN_FILE
          value: /etc/pronk/credentials/token
        ports:
        - name: metrics
          containerPort: 9090
        startupProbe:
          tcpSocket:
            port: metrics
          periodSeconds: 1
          timeoutSeconds: 5
          failureThreshold: 300
        livenessProbe:
          tcpSocket:
            port: metrics
          periodSeconds: 10
          timeoutSeconds: 10
          failureThreshold: 6
        terminationMessagePolicy: FallbackToLogsOnError
        resources:
          requests:
            cpu: 500m
            memory: 512Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        volumeMounts:
        - name: tmp
          mountPath: /tmp
        - name: credentials
          mountPath: /etc/pronk/credentials
          readOnly: true
      volumes:
      - name: tmp
        emptyDir: {}
      - name: credentials
        projected:
          defaultMode: 288
          sources:
          - secret:
              name: pronk-token
              items:
              - key: token
                path: token
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: pronk-weights
  labels:
    app.kubernetes.io/name: pronk
    app.kubernetes.io/instance: pronk
    app.kubernetes.io/component: weights
    app.kubernetes.io/version: 0.2.0
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: pronk
      app.kubernetes.io/instance: pronk
      app.kubernetes.io/component: weights
  template:
    metadata:
      labels:
        app.kubernetes.io/name: pronk
        app.kubernetes.io/instance: pronk
        app.kubernetes.io/component: weights
        run: pronk
      annotations:
        prometheus.io/port: '9090'
        prometheus.io/scrape: 'true'
    spec:
      serviceAccountName: pronk-weights
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        runAsGroup: 10001
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile:
          type: RuntimeDefault
      tolerations:
      - effect: NoExecute
        key: node.kubernetes.io/not-ready
        operator: Exists
        tolerationSeconds: 60
      - effect: NoExecute
        key: node.kubernetes.io/unreachable
        operator: Exists
        tolerationSeconds: 60
      containers:
      - name: weights
        image: pronk-weights:0.2.0
        imagePullPolicy: IfNotPresent
        env:
        - name: PRONK_LOG_FORMAT
          value: text
        - name: PRONK_LISTEN
          value: 0.0.0.0:50052
        - name: PRONK_PROBES
          value: 0.0.0.0:50050
        - name: PRONK_TOKEN_FILE
          value: /etc/pronk/credentials/token
        ports:
        - name: grpc
          containerPort: 50052
        - name: metrics
          containerPort: 9090
        startupProbe:
          grpc:
            port: 50050
          periodSeconds: 1
          timeoutSeconds: 5
          failureThreshold: 300
        livenessProbe:
          grpc:
            port: 50050
          periodSeconds: 10
          timeoutSeconds: 10
          failureThreshold: 6
        readinessProbe:
          grpc:
            port: 50050
          periodSeconds: 2
          timeoutSeconds: 10
        terminationMessagePolicy: FallbackToLogsOnError
        resources:
          requests:
            cpu: 100m
            memory: 128Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        volumeMounts:
        - name: tmp
          mountPath: /tmp
        - name: credentials
          mountPath: /etc/pronk/credentials
          readOnly: true
      volumes:
      - name: tmp
        emptyDir: {}
      - name: credentials
        projected:
          defaultMode: 288
          sources:
          - secret:
              name: pronk-token
              items:
              - key: token
                path: token
---
apiVersion: batch/v1
kind: Job
metadata:
  name: pronk-claim
  labels:
    app.kubernetes.io/name: pronk
    app.kubernetes.io/instance: pronk
    app.kubernetes.io/component: claim
    app.kubernetes.io/version: 0.2.0
spec:
  ttlSecondsAfterFinished: 604800
  template:
    metadata:
      labels:
        app.kubernetes.io/name: pronk
        app.kubernetes.io/instance: pronk
        app.kubernetes.io/component: claim
    spec:
      restartPolicy: Never
      serviceAccountName: pronk-claim
      enableServiceLinks: false
      securityContext:
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        runAsGroup: 10001
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile:
          type: RuntimeDefault
      tolerations:
      - effect: NoExecute
        key: node.kubernetes.io/not-ready
        operator: Exists
        tolerationSeconds: 60
      - effect: NoExecute
        key: node.kubernetes.io/unreachable
        operator: Exists
        tolerationSeconds: 60
      containers:
      - name: claim
        image: pronk-weights:0.2.0
        imagePullPolicy: IfNotPresent
        command:
        - python
        - -m
        - pronk.launch.pod.claim_maker
        args:
        - '{"apiVersion":"v1","kind":"PersistentVolumeClaim","metadata":{"labels":{"app.kubernetes.io/component":"run","app.kubernetes.io/instance":"pronk","app.kubernetes.io/name":"pronk"},"name":"pronk-run"},"spec":{"accessModes":["ReadWriteOnce"],"resources":{"requests":{"storage":"10Gi"}}}}'
        resources:
          limits:
            cpu: 500m
            memory: 256Mi
          requests:
            cpu: 10m
            memory: 48Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
---
apiVersion: batch/v1
kind: Job
metadata:
  name: pronk-learner
  labels:
    app.kubernetes.io/name: pronk
    app.kubernetes.io/instance: pronk
    app.kubernetes.io/component: learner
    app.kubernetes.io/version: 0.2.0
spec:
  ttlSecondsAfterFinished: 604800
  parallelism: 1
  backoffLimit: 6
  podFailurePolicy:
    rules:
    - action: Ignore
      onPodConditions:
      - type: DisruptionTarget
        status: 'True'
    - action: Ignore
      onExitCodes:
        operator: In
        values:
        - 143
    - action: FailJob
      onExitCodes:
        operator: In
        values:
        - 2
  template:
    metadata:
      labels:
        app.kubernetes.io/name: pronk
        app.kubernetes.io/instance: pronk
        app.kubernetes.io/component: learner
        run: pronk
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'
        karpenter.sh/do-not-disrupt: 'true'
        prometheus.io/port: '9090'
        prometheus.io/scrape: 'true'
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 60
      serviceAccountName: pronk-learner
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        runAsGroup: 10001
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile:
          type: RuntimeDefault
      tolerations:
      - effect: NoExecute
        key: node.kubernetes.io/not-ready
        operator: Exists
        tolerationSeconds: 60
      - effect: NoExecute
        key: node.kubernetes.io/unreachable
        operator: Exists
        tolerationSeconds: 60
      initContainers:
      - name: recipe
        image: pronk-actor:0.2.0
        imagePullPolicy: IfNotPresent
        command:
        - python
        - -P
        - -m
        - pronk.launch.pod.recipe
        - /etc/pronk/config
        - /tmp/config.yaml
        args:
        - --reason-file=/dev/termination-log
        - --run-dir=/runs/pronk
        env:
        - name: PRONK_LOG_FORMAT
          value: text
        terminationMessagePolicy: FallbackToLogsOnError
        resources:
          requests:
            cpu: 500m
            memory: 512Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        volumeMounts:
        - mountPath: /etc/pronk/config
          name: config
          readOnly: true
        - mountPath: /runs
          name: runs
        - mountPath: /tmp
          name: tmp
      containers:
      - name: learner
        image: pronk-learner:0.2.0
        imagePullPolicy: IfNotPresent
        env:
        - name: PRONK_CONFIG
          value: /tmp/config.yaml
        - name: PRONK_LOCK_WAIT_SECONDS
          value: '120'
        - name: PRONK_RUN_DIR
          value: /runs/pronk
        - name: PRONK_WEIGHTS
          value: pronk-weights:50052
        - name: PRONK_LOG_FORMAT
          value: text
        - name: PRONK_LISTEN
          value: 0.0.0.0:50051
        - name: PRONK_PROBES
          value: 0.0.0.0:50050
        - name: PRONK_THREADS
          valueFrom:
            resourceFieldRef:
              resource: requests.cpu
        - name: PRONK_TOKEN_FILE
          value: /etc/pronk/credentials/token
        ports:
        - name: grpc
          containerPort: 50051
        - name: metrics
          containerPort: 9090
        startupProbe:
          grpc:
            port: 50050
          periodSeconds: 1
          timeoutSeconds: 5
          failureThreshold: 300
        livenessProbe:
          grpc:
            port: 50050
          periodSeconds: 10
          timeoutSeconds: 10
          failureThreshold: 6
        readinessProbe:
          grpc:
            port: 50050
          periodSeconds: 2
          timeoutSeconds: 10
        terminationMessagePolicy: FallbackToLogsOnError
        resources:
          requests:
            cpu: 500m
            memory: 1Gi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        volumeMounts:
        - name: tmp
          mountPath: /tmp
        - name: credentials
          mountPath: /etc/pronk/credentials
          readOnly: true
        - mountPath: /etc/pronk/config
          name: config
          readOnly: true
        - mountPath: /runs
          name: runs
      volumes:
      - name: tmp
        emptyDir: {}
      - name: credentials
        projected:
          defaultMode: 288
          sources:
          - secret:
              name: pronk-token
              items:
              - key: token
                path: token
      - configMap:
          name: pronk-config
        name: config
      - name: runs
        persistentVolumeClaim:
          claimName: pronk-run
---
apiVersion: batch/v1
kind: Job
metadata:
  name: pronk-sweeper
  labels:
    app.kubernetes.io/name: pronk
    app.kubernetes.io/instance: pronk
    app.kubernetes.io/component: sweeper
    app.kubernetes.io/version: 0.2.0
spec:
  backoffLimit: 10000
  ttlSecondsAfterFinished: 604800
  template:
    metadata:
      labels:
        app.kubernetes.io/name: pronk
        app.kubernetes.io/instance: pronk
        app.kubernetes.io/component: sweeper
    spec:
      restartPolicy: Never
      serviceAccountName: pronk-sweeper
      enableServiceLinks: false
      securityContext:
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        runAsGroup: 10001
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile:
          type: RuntimeDefault
      tolerations:
      - effect: NoExecute
        key: node.kubernetes.io/not-ready
        operator: Exists
        tolerationSeconds: 60
      - effect: NoExecute
        key: node.kubernetes.io/unreachable
        operator: Exists
        tolerationSeconds: 60
      containers:
      - name: sweeper
        image: pronk-weights:0.2.0
        imagePullPolicy: IfNotPresent
        command:
        - python
        - -m
        - pronk.launch.pod.sweeper
        args:
        - pronk
        - pronk-learner
        - actors=2
        - weights=1
        - --keep-counts
        - --replace-lost
        resources:
          limits:
            cpu: 500m
            memory: 256Mi
          requests:
            cpu: 10m
            memory: 48Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
---
apiVersion: batch/v1
kind: Job
metadata:
  name: pronk-token
  labels:
    app.kubernetes.io/name: pronk
    app.kubernetes.io/instance: pronk
    app.kubernetes.io/component: token
    app.kubernetes.io/version: 0.2.0
spec:
  ttlSecondsAfterFinished: 604800
  template:
    metadata:
      labels:
        app.kubernetes.io/name: pronk
        app.kubernetes.io/instance: pronk
        app.kubernetes.io/component: token
    spec:
      restartPolicy: Never
      serviceAccountName: pronk-token
      enableServiceLinks: false
      securityContext:
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        runAsGroup: 10001
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile:
          type: RuntimeDefault
      tolerations:
      - effect: NoExecute
        key: node.kubernetes.io/not-ready
        operator: Exists
        tolerationSeconds: 60
      - effect: NoExecute
        key: node.kubernetes.io/unreachable
        operator: Exists
        tolerationSeconds: 60
      containers:
      - name: token
        image: pronk-weights:0.2.0
        imagePullPolicy: IfNotPresent
        command:
        - python
        - -m
        - pronk.launch.pod.token_maker
        args:
        - pronk-token
        resources:
          limits:
            cpu: 500m
            memory: 256Mi
          requests:
            cpu: 10m
            memory: 48Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: pronk-expiry
  labels:
    app.kubernetes.io/name: pronk
    app.kubernetes.io/instance: pronk
    app.kubernetes.io/component: expirer
    app.kubernetes.io/version: 0.2.0
spec:
  schedule: 31 3 * * *
  concurrencyPolicy: Forbid
  successfulJobsHistoryLimit: 0
  failedJobsHistoryLimit: 0
  jobTemplate:
    spec:
      activeDeadlineSeconds: 600
      template:
        metadata:
          labels:
            app.kubernetes.io/name: pronk
            app.kubernetes.io/instance: pronk
            app.kubernetes.io/component: expirer
        spec:
          restartPolicy: Never
          serviceAccountName: pronk-expirer
          enableServiceLinks: false
          securityContext:
            fsGroup: 10001
            fsGroupChangePolicy: OnRootMismatch
            runAsGroup: 10001
            runAsNonRoot: true
            runAsUser: 10001
            seccompProfile:
              type: RuntimeDefault
          tolerations:
          - effect: NoExecute
            key: node.kubernetes.io/not-ready
            operator: Exists
            tolerationSeconds: 60
          - effect: NoExecute
            key: node.kubernetes.io/unreachable
            operator: Exists
            tolerationSeconds: 60
          containers:
          - name: expirer
            image: pronk-weights:0.2.0
            imagePullPolicy: IfNotPresent
            command:
            - python
            - -m
            - pronk.launch.pod.expirer
            args:
            - pronk
            - pronk-learner
            - deployments/pronk-actors
            - deployments/pronk-weights
            - services/pronk-actors
            - services/pronk-learner
            - services/pronk-packages
            - services/pronk-weights
            - cronjobs/pronk-expiry
            resources:
              limits:
                cpu: 500m
                memory: 256Mi
              requests:
                cpu: 10m
                memory: 48Mi
            securityContext:
              allowPrivilegeEscalation: false
              capabilities:
                drop:
                - ALL
              readOnlyRootFilesystem: true

# A raw device. See its size with: kubectl logs disk
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: disk}
spec:
  storageClassName: nestfs
  volumeMode: Block
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
---
apiVersion: v1
kind: Pod
metadata: {name: disk}
spec:
  restartPolicy: Never
  containers:
    - name: size
      image: busybox:1.36
      command: [blockdev, --getsize64, /dev/disk0]
      volumeDevices: [{name: disk, devicePath: /dev/disk0}]
  volumes: [{name: disk, persistentVolumeClaim: {claimName: disk}}]

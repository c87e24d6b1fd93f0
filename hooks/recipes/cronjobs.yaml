# Suspends CronJobs. Jobs that have begun run on.
apiVersion: v1alpha1
kind: Hook
name: cronjobs
wave: 10
timeout: 15s
patch:
  targets: {apiVersion: batch/v1, kind: CronJob}
  set: {spec: {suspend: true}}

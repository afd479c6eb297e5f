apiVersion: extensions.example.com/v1
kind: Website
metadata:
  name: blog
  namespace: default
spec:
  gitRepo: https://github.com/mdn/beginner-html-site-styled.git

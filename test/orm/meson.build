foreach name : ['futures', 'resultsets', 'rows', 'prefetch', 'names', 'transactions', 'twins']
  suites += {'file': name + '.lua'}
endforeach
